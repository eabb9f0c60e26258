// Loaded into pi as an extension and into opencode as a plugin. These agents choose a provider for each call, so
// its address is changed here, as the call is made. All other requests go where they were going.
const ENDPOINT = /^(https?:\/\/[^?#]+?)(\/(?:chat\/completions|responses(?:\/compact)?|messages)(?:\?.*)?)$/;
const proxy = process.env.TRIMTAB_RUN_URL;

function namesModel(body) {
  try {
    return "model" in JSON.parse(body);
  } catch {
    return false;
  }
}

function reroute() {
  const direct = globalThis.fetch;
  if (direct.rerouted) return;
  const rerouted = (url, options) => {
    const found = ENDPOINT.exec(String(url));
    const isCall = found && !found[1].startsWith(proxy) && namesModel(options?.body);
    return direct(isCall ? `${proxy}/${found[1].replaceAll("/", ",")}${found[2]}` : url, options);
  };
  globalThis.fetch = Object.assign(rerouted, direct, { rerouted: true });
}

export default async function (agent) {
  reroute();
  // pi names its session only when asked, and puts its own fetch back when its settings change.
  agent.on?.("before_provider_headers", (event, context) => {
    reroute();
    event.headers["x-trimtab-session"] = context.sessionManager.getSessionId();
  });
  return {};
}
