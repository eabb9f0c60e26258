// What changed between two calls: counts first, then the blocks under each reason.

import { blockRow } from "./context.js";
import { badge, button, chip, el, empty, fill, folded, keyed, line, longList, number, percent, plural, sum, withProps } from "./dom.js";
import { linked } from "./original.js";

const TONES = { added: "good", removed: "bad", changed: "warn", moved: "plain" };
/** With more rows than this, only the reasons are listed until one is opened. */
const OPEN_ROWS = 12;

const tokensOf = (changes) => plural(sum(changes.map((change) => change.block.tokens)), "token");
const patch = (lines) => el("pre.patch", lines.map((text) => el(`span.${{ "+": "plus", "-": "minus" }[text[0]] ?? "same"}`, text)));

export async function diff(page) {
  const { summary } = await page.call, old = page.state.old || summary.parent, { group } = page.state;
  const input = keyed("old", withProps(el("input"), { type: "number", min: 1, value: old ?? "", ariaLabel: "Call to compare with" }));
  input.onchange = () => page.go({ old: input.value });
  const tools = el("div.tools.still", "Compare with call", input, page.state.old && keyed("parent", button("Use the parent", () => page.go({ old: "" }))));
  if (!old) return [tools, empty("This is the first call on its branch.")];
  const found = await page.read("diff", { old }).catch((error) => ({ error }));
  if (found.error) return [tools, empty(found.error.message)];

  const list = el("div"), groups = Map.groupBy(found.changes, (change) => change.group);
  const filter = keyed("find", withProps(el("input"), { type: "search", value: page.state.find ?? "", placeholder: "Filter the changes", ariaLabel: "Filter the changes" }));
  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const shown = found.changes.filter(({ block, group: own }) => (!group || own === group) && `${block.origin}\n${block.text}`.toLowerCase().includes(wanted));
    const open = shown.length <= OPEN_ROWS || Boolean(group || wanted);
    fill(list, [...Map.groupBy(shown, (change) => change.group)].map(([name, changes]) => [el("h2", found.groups[name]), reasons(changes, open, page)]),
      !shown.length && empty(found.changes.length ? "No change matches." : "The two calls have the same blocks."));
  }
  filter.oninput = () => (page.amend({ find: filter.value }), draw());
  draw();
  tools.append(el("span.muted", `${number(found.old_tokens)} → ${plural(found.new_tokens, "token")}`), filter);
  const card = (name) => {
    const changes = groups.get(name) ?? [];
    return chip(name, [el("b", number(changes.length)), " · ", tokensOf(changes), el("span", found.groups[name])], name === group,
      () => page.go({ group: name === group ? "" : name }), `.${TONES[changes[0]?.change] ?? "plain"}`);
  };
  return [
    tools,
    el("div.groups", Object.keys(found.groups).filter((name) => groups.has(name) || name === group).map(card)),
    Object.entries(found.settings).map(([name, values]) => line(badge("setting"), `${name}: ${values.map((value) => JSON.stringify(value)).join(" → ")}`)),
    prefix(found),
    list,
  ];
}

function reasons(changes, open, page) {
  const row = (change) => blockRow(change.block, page, {
    badges: [change.quoted && badge("partly in the note"), badge(change.change, TONES[change.change])],
    details: () => change.lines.length && patch(change.lines),
  });
  return [...Map.groupBy(changes, (change) => change.reason)].sort(([, one], [, other]) => other.length - one.length).map(([reason, alike]) => {
    const quoted = alike.filter((change) => change.quoted).length;
    const title = [el("b", `${number(alike.length)} × `), linked(reason, page), el("span.muted", tokensOf(alike), quoted && `, ${number(quoted)} partly in the note`)];
    return folded("details.reason", title, () => longList(alike, row), open);
  });
}

function prefix({ prefix_break: broken, shared_tokens, new_tokens }) {
  const shared = `${plural(shared_tokens, "token")} (${percent(shared_tokens, new_tokens)})`;
  if (!broken) return el("div.verdict.good", el("b", "The prefix holds"), `: ${shared} can come from the cache.`);
  return folded("details.verdict.warn", [el("b", "The prefix broke"), ` after ${shared}, at ${broken.where}`],
    () => [el("p", broken.reason), patch([`- ${broken.old}`, `+ ${broken.new}`])]);
}
