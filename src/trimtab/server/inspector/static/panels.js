// The tabs that are plain lists: diff, why, rules, memory and the raw request.

import { blockRow, callLink } from "./context.js";
import { badge, button, download, el, empty, longList, number, percent, plural, withProps } from "./dom.js";

const TONES = { added: "good", removed: "bad", changed: "warn" };
const section = (title, items, draw, otherwise) => [el("h2", title), items.length ? longList(items, draw) : empty(otherwise)];
const line = (...children) => el("div.line", children);
const blockOnly = (block) => blockRow(block);

export async function diff(page) {
  const { summary } = await page.call, old = page.state.old || summary.parent;
  const input = withProps(el("input"), { type: "number", min: 1, value: old ?? "", ariaLabel: "Call to compare with" });
  input.onchange = () => page.go({ old: input.value });
  const tools = el("div.tools", "Compare with call", input, page.state.old && button("Use the parent", () => page.go({ old: "" })));
  if (!old) return [tools, empty("This is the first call on its branch.")];
  const found = await page.read("diff", { old }).catch((error) => ({ error }));
  if (found.error) return [tools, empty(found.error.message)];
  const broken = found.prefix_break;
  const shared = `${plural(found.shared_tokens, "token")} (${percent(found.shared_tokens, found.new_tokens)})`;
  const lines = (change) => el("pre.patch", change.lines.map((text) => el(`span.${{ "+": "plus", "-": "minus" }[text[0]] ?? "same"}`, text)));
  return [
    tools,
    broken
      ? el("div.verdict.warn", el("b", `The prefix broke after ${shared}, at ${broken.where}`), el("p", broken.reason),
        lines({ lines: [`- ${broken.old}`, `+ ${broken.new}`] }))
      : el("div.verdict.good", el("b", "The prefix holds"), el("p", `${shared} can come from the cache.`)),
    Object.entries(found.settings).map(([name, values]) => line(badge("setting"), `${name}: ${values.map((value) => JSON.stringify(value)).join(" → ")}`)),
    section(`${number(found.old_tokens)} → ${plural(found.new_tokens, "token")}`, found.changes,
      (change) => blockRow(change.block, badge(change.change, TONES[change.change], change.reason),
        () => [change.reason && el("p.about", change.reason), change.lines.length && lines(change)]),
      "The two calls have the same blocks."),
  ];
}

function marked(excerpt, text) {
  const wanted = text.trim().split(/\s+/).join(" "), at = excerpt.toLowerCase().indexOf(wanted.toLowerCase());
  const end = at + wanted.length;
  return el("pre.excerpt", at < 0 ? excerpt : [excerpt.slice(0, at), el("mark", excerpt.slice(at, end)), excerpt.slice(end)]);
}

export async function why(page) {
  const { text } = page.state;
  if (!text) return empty("Type some text in the search box above, to learn whether this call saw it and, if not, why.");
  const found = await page.read("why", { text });
  return [
    el(`div.verdict.${found.seen ? "good" : "warn"}`, el("b", found.verdict), el("p", found.explanation)),
    found.places.length && section("In view", found.places, (place) => el("div.hit",
      line(badge(place.zone), button(place.origin, () => page.reveal(place.block), ".link"), badge(place.state)), marked(place.excerpt, text))),
    found.losses.length && section("What became of it", found.losses, (loss) => el("div.hit",
      line(badge(loss.action, "warn"), el("span", loss.origin, ", at ", callLink(loss.call, page), `: ${loss.reason}`)), loss.excerpt && marked(loss.excerpt, text))),
  ];
}

export async function rules(page) {
  const found = await page.read("rules");
  const row = (rule) => line(badge(rule.block ? "in view" : "not in view", rule.block ? "good" : "bad"), el("span.grow", rule.text),
    el("span.muted", `turn ${number(rule.turn)}`),
    rule.block ? button("Show", () => page.reveal(rule.block), ".link") : button("Why?", () => page.go({ tab: "why", text: rule.text }), ".link"));
  return [
    section("The user's rules", found.rules, row, "No standing instruction was found in what the user has said."),
    section("Pins and the task", found.pins, blockOnly, "Nothing is pinned in this call."),
  ];
}

export async function memory(page) {
  const found = await page.read("memory");
  return [
    section("Remembered in this call", found.shown, blockOnly, "This call shows no memory, fact, lesson or recalled passage."),
    section("Summaries of archived stretches", found.summaries,
      (summary) => line(badge(`#${summary.first}–${summary.last}`), el("span.grow", summary.text || summary.topics.join(", "))), "Nothing is archived yet."),
    section("Long-term memory, as it is now", found.stored,
      (record) => line(badge(record.kind), el("span.grow", record.kind === "fact" ? `${record.key} = ${record.text}` : record.text),
        record.state !== "current" && badge(record.state, "warn"), el("span.muted", record.source)), "Nothing is stored for this user."),
  ];
}

export async function request(page) {
  const found = await page.read("request");
  return [
    el("div.tools", el("span.count", "The exact request body"), download("Download", `call-${page.state.call}.json`, found.request)),
    el("details.policy", el("summary", "The policy that made it"), el("pre", found.policy)),
    el("pre.raw", found.request),
  ];
}
