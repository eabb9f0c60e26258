// What is shown lives in the address's fragment, so that any view can be bookmarked and Back works.

import { createChart } from "./chart.js";
import { context, facts } from "./context.js";
import { diff } from "./diff.js";
import { api, button, byId, el, empty, fill, plural, withProps } from "./dom.js";
import { bill, note, tools } from "./features.js";
import { flow } from "./flow.js";
import { isHandle, showOriginal } from "./original.js";
import { memory, request, rules, why } from "./panels.js";

const TABS = { context, note, diff, why, rules, memory, tools, flow, bill, request };
const STEPS = ["back-rewrite", "back", "next", "next-rewrite"];
const chart = createChart((call) => go({ call }), (call) => go({ call, tab: "diff", old: "" }));
let conversations = null, loaded = null, state = {}, searched = "", drawn = null, working = new AbortController();

const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const fragment = (values) => `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
const problem = (error) => withProps(empty(error.message), { role: "alert" });

/** A revealed block and an open original belong to one view, and do not follow to the next. */
function go(change, from = state) {
  history.pushState(null, "", fragment({ ...from, block: "", original: "", ...change }));
  render();
}

/** Opens or closes an original over the panel, which stays as it is. */
function openOriginal(original) {
  history.pushState(null, "", fragment((state = { ...state, original })));
  showOriginal(drawn);
}

function listConversations(chosen) {
  const label = (each) => [each.session || each.id.slice(0, 8), each.user, each.tenant, plural(each.calls, "call")].filter(Boolean).join(" · ");
  fill(byId("conversation"), conversations.map((each) => withProps(el("option", label(each)), { value: each.id }))).value = chosen;
}

async function load(asked, signal) {
  conversations ??= await api("conversations", {}, signal);
  const named = conversations.filter((each) => each.session === asked);
  const conversation = named.length === 1 ? named[0].id : asked || conversations[0]?.id;
  if (!loaded || loaded.id !== conversation) {
    listConversations(conversation);
    loaded = { id: conversation, calls: await api("calls", { conversation }, signal) };
    chart.show(loaded.calls);
  }
}

/** Nothing of the last call may stay under the name of one that could not be read. */
function forget() {
  conversations = loaded = drawn = null;
  chart.clear();
  fill(byId("facts"));
  fill(byId("original")).close();
  for (const id of STEPS) byId(id).disabled = true;
}

/** Draws, and gives the focus back to the control that had it if that was replaced. */
function keepingFocus(draw) {
  const had = document.activeElement;
  draw();
  if (had.isConnected) return;
  const again = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === had.dataset.key);
  (again ?? byId("panel")).focus({ preventScroll: true });
}

async function render() {
  working.abort();
  const { signal } = (working = new AbortController());
  const interrupted = document.body.ariaBusy === "true", asked = addressed();
  document.body.ariaBusy = true;
  state = { ...asked, tab: Object.hasOwn(TABS, asked.tab) ? asked.tab : "context" };
  for (const tab of byId("tabs").children) tab.ariaSelected = tab.name === state.tab;
  // What is typed and not yet asked stays in the box.
  if (searched !== (state.text ?? "")) byId("text").value = searched = state.text ?? "";
  try {
    await load(asked.conversation, signal);
    const conversation = loaded.id, count = loaded.calls.tokens.length, call = Math.max(1, Math.min(parseInt(asked.call) || count, count));
    state = { ...state, conversation, call };
    keepingFocus(() => chart.select(call));
    withProps(byId("call"), { value: call, max: count });
    for (const [id, target] of Object.entries(steps())) byId(id).disabled = !target;

    // A held arrow key moves the marker at once, and asks the server only when it rests.
    if (interrupted) await new Promise((resolve) => setTimeout(resolve, 100));
    signal.throwIfAborted();
    const read = (name, more = {}) => api(name, { conversation, call, ...more }, signal);
    const page = {
      get state() { return state; },
      read, go, openOriginal, call: read("call"),
      reveal: (block) => go({ tab: "context", block, zone: "", flag: "" }),
      amend: (change) => history.replaceState(null, "", fragment((state = { ...state, ...change }))),
    };
    const [found, panel] = await Promise.all([page.call, TABS[state.tab](page).catch(problem)]);
    signal.throwIfAborted();
    keepingFocus(() => {
      fill(byId("facts"), facts(found, page));
      fill(byId("panel"), panel).scrollTop = 0;
    });
    byId("panel").querySelector(".revealed")?.scrollIntoView({ block: "center" });
    await showOriginal((drawn = page));
  } catch (error) {
    if (signal.aborted) return;
    forget();
    fill(byId("panel"), problem(error));
  }
  if (!signal.aborted) document.body.ariaBusy = false;
}

/** The call that each button leads to, or 0. */
function steps() {
  const { compacted } = loaded.calls, { call } = state;
  return {
    "back-rewrite": compacted.findLastIndex((did, at) => did && at + 1 < call) + 1,
    back: call - 1,
    next: call < compacted.length ? call + 1 : 0,
    "next-rewrite": compacted.findIndex((did, at) => did && at + 1 > call) + 1,
  };
}

fill(byId("tabs"), Object.keys(TABS).map((tab) => withProps(button(tab, () => go({ tab })), { name: tab, role: "tab" })));
for (const id of STEPS) byId(id).onclick = () => loaded && go({ call: steps()[id] });
byId("call").onchange = (event) => go({ call: event.target.value });
byId("conversation").onchange = (event) => go({ conversation: event.target.value }, { tab: state.tab, text: state.text });
byId("refresh").onclick = () => {
  const atEnd = state.call === loaded?.calls.tokens.length, failed = !loaded;
  conversations = loaded = null;
  go(failed && state.conversation && !byId("conversation").value ? { conversation: "", call: "" } : atEnd ? { call: "" } : {});
};
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("text").value.trim();
  if (isHandle(text)) go({ original: text });
  else go({ tab: "why", text });
};
byId("original").onclose = () => drawn && state.original && !byId("original").open && openOriginal("");
document.onkeydown = (event) => {
  if (event.target.matches("input, select") || byId("original").open || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: "back", ArrowRight: "next" }[event.key];
  if (step) byId(event.shiftKey ? `${step}-rewrite` : step).click();
  else if (event.key === "/") byId("text").select();
  else return;
  event.preventDefault();
};
window.onpopstate = render;
render();
