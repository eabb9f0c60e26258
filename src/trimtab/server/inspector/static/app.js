// What is shown lives in the address's fragment, so that any view can be bookmarked and Back works.

import { createChart } from "./chart.js";
import { context, facts } from "./context.js";
import { api, button, byId, el, empty, fill, plural, withProps } from "./dom.js";
import { flow } from "./flow.js";
import { diff, memory, request, rules, why } from "./panels.js";

const TABS = { context, diff, why, rules, memory, flow, request };
const chart = createChart((call) => go({ call }));
let conversations = null, loaded = null, state = {}, revealed = null, working = new AbortController();

const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const fail = (error) => error.name === "AbortError" || fill(byId("panel"), withProps(empty(error.message), { role: "alert" }));

function go(change) {
  const next = Object.entries({ ...state, ...change }).filter(([, value]) => value);
  history.pushState(null, "", `#${new URLSearchParams(next)}`);
  render();
}

function listConversations(chosen) {
  const label = (each) => [each.session || each.id.slice(0, 8), each.user, each.tenant, plural(each.calls, "call")].filter(Boolean).join(" · ");
  fill(byId("conversation"), conversations.map((each) => withProps(el("option", label(each)), { value: each.id }))).value = chosen;
}

async function render() {
  working.abort();
  const { signal } = (working = new AbortController());
  const interrupted = document.body.ariaBusy === "true";
  document.body.ariaBusy = true;
  try {
    const asked = addressed();
    conversations ??= await api("conversations", {}, signal);
    const conversation = asked.conversation || conversations[0]?.id;
    if (loaded?.id !== conversation || !loaded) {
      listConversations(conversation);
      loaded = { id: conversation, calls: await api("calls", { conversation }, signal) };
      chart.show(loaded.calls);
    }
    const count = loaded.calls.tokens.length, call = Math.max(1, Math.min(parseInt(asked.call) || count, count));
    state = { ...asked, conversation, call, tab: Object.hasOwn(TABS, asked.tab) ? asked.tab : "context" };
    chart.select(call);
    withProps(byId("call"), { value: call, max: count });
    byId("text").value = state.text ?? "";
    for (const tab of byId("tabs").children) tab.ariaSelected = tab.name === state.tab;
    for (const [id, target] of Object.entries(steps())) byId(id).disabled = !target;

    // A held arrow key moves the marker at once, and asks the server only when it rests.
    if (interrupted) await new Promise((resolve) => setTimeout(resolve, 100));
    signal.throwIfAborted();
    const read = (name, more = {}) => api(name, { conversation, call, ...more }, signal);
    const page = {
      state, read, go, fail, call: read("call"),
      reveal: (block) => ((revealed = block), go({ tab: "context" })),
      takeRevealed: () => [revealed, (revealed = null)][0],
    };
    const [, panel] = await Promise.all([page.call.then((found) => fill(byId("facts"), facts(found, page))), TABS[state.tab](page)]);
    if (!signal.aborted) fill(byId("panel"), panel).scrollTop = 0;
  } catch (error) {
    fail(error);
  }
  if (!signal.aborted) document.body.ariaBusy = false;
}

/** The call that each button leads to, or 0. */
function steps() {
  const { reason } = loaded.calls, { call } = state;
  return {
    "back-rewrite": reason.findLastIndex((why, at) => why && at + 1 < call) + 1,
    back: call - 1,
    next: call < reason.length ? call + 1 : 0,
    "next-rewrite": reason.findIndex((why, at) => why && at + 1 > call) + 1,
  };
}

fill(byId("tabs"), Object.keys(TABS).map((tab) => withProps(button(tab, () => go({ tab })), { name: tab, role: "tab" })));
for (const id of ["back-rewrite", "back", "next", "next-rewrite"]) byId(id).onclick = () => loaded && go({ call: steps()[id] });
byId("call").onchange = (event) => go({ call: event.target.value });
byId("conversation").onchange = (event) => go({ conversation: event.target.value, call: "", old: "" });
byId("refresh").onclick = () => {
  const atEnd = state.call === loaded?.calls.tokens.length;
  conversations = loaded = null;
  go(atEnd ? { call: "" } : {});
};
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  go({ tab: "why", text: byId("text").value.trim() });
};
document.onkeydown = (event) => {
  if (event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: "back", ArrowRight: "next" }[event.key];
  if (step) byId(event.shiftKey ? `${step}-rewrite` : step).click();
  else if (event.key === "/") byId("text").select();
  else return;
  event.preventDefault();
};
window.onpopstate = render;
render();
