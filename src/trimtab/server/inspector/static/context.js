// The chosen call: its figures beside the page, and its blocks.

import { ZONES, badge, button, chip, el, empty, folded, keyed, longList, number, percent, plural, sum, withProps } from "./dom.js";
import { linked, originalLink } from "./original.js";

const STATUS = {
  observed: "Observed only: the caller's own request was sent. The chart shows the fitted size.",
  unsent: "This version was logged between calls, and not sent.",
};

export function facts({ summary, blocks, flags, decisions, warnings, outcome, summarizer_tokens }, page) {
  const counted = (zone) => sum(blocks.filter((block) => block.zone === zone).map((block) => block.tokens));
  const sizes = ZONES.map((zone) => [zone, summary.status === "observed" ? counted(zone) : summary.zones[zone]]);
  const total = sum(sizes.map(([, size]) => size));
  const meter = el("div.meter", sizes.map(([zone, size]) => {
    const part = el(`i.${zone}`);
    part.style.width = `${(100 * size) / Math.max(summary.window, total)}%`;
    return part;
  }));
  const row = (name, value) => value && el("div.pair", el("span", name), el("b", value));
  const actions = Map.groupBy(decisions, (decision) => decision.action);
  const told = (decision) => [decision.tool, decision.text, decision.reason].filter(Boolean).join(": ");
  return [
    el("p.total", el("b", number(total)), ` of ${number(summary.window)} tokens`),
    meter,
    sizes.map(([zone, size]) => el(`div.key.${zone}`, zone, el("b", number(size)))),
    el("hr"),
    row("Policy", summary.policy),
    row("Prefix reused", percent(summary.reused_tokens, summary.tokens)),
    row("Cached by provider", summary.cached_tokens !== null && number(summary.cached_tokens)),
    row("Summariser", summarizer_tokens && plural(summarizer_tokens, "token")),
    row("Parent", summary.parent && summary.parent !== summary.number - 1 && callLink(summary.parent, page)),
    row("Time", summary.time && new Date(summary.time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
    [STATUS[summary.status], summary.hidden && "A hidden step: Trimtab made this call after answering its own tool.", summary.reason && `Rewritten: ${summary.reason}`, outcome.error, ...warnings]
      .map((text) => text && el("p.note", linked(text, page))),
    flags.length && [
      el("h2", "Flags"),
      [...Map.groupBy(flags, (flag) => flag.kind)].map(([flag, alike]) => keyed(`flag ${flag}`,
        button([el("span", flag), el("b", number(alike.length))], () => page.go({ tab: "context", flag, zone: "" }), ".flag"))),
    ],
    decisions.length && [
      el("h2", "Decisions"),
      [...actions].map(([action, made]) => el("details.decision",
        el("summary", action, el("b", number(sum(made.map((decision) => decision.seqs?.length || 1))))),
        [...Map.groupBy(made, told)].map(([text, alike]) =>
          el("p", linked([text, ...alike.map((decision) => decision.handle)].filter(Boolean).join(" "), page))))),
    ],
    outcome.reply && [el("h2", "Reply"), el("pre.reply", outcome.reply)],
  ];
}

export const callLink = (call, page) => button(`call ${number(call)}`, () => page.go({ call }), ".link");

export function blockRow(block, page, { badges = [], details = () => [], open = false } = {}) {
  const tone = ["verbatim", "added", "quoted", "densified"].includes(block.state) ? "plain" : "warn";
  const row = folded(`details.block.${block.zone}`, [
    el("span.kind", block.kind),
    withProps(el("span.origin", block.origin.replace(/^message (\d+), /, "#$1 ")), { title: block.origin }),
    el("span.preview", block.text.slice(0, 240)),
    el("span.badges", !["verbatim", "added", "quoted"].includes(block.state) && badge(block.state, tone, block.reason),
      block.hidden && badge("hidden", "warn", "The client never saw it"), badges),
    el("span.tokens", number(block.tokens)),
  ], () => el("div.body",
    details(),
    block.seq !== null && block.kind !== "other" && el("p.about", originalLink(`m${block.seq}.${block.part}`, page)),
    el("pre", el("span.frame", linked(block.before.replace(/^\n/, ""), page)), linked(block.text, page), el("span.frame", block.after))), open);
  row.dataset.id = block.id;
  return row;
}

export async function context(page) {
  const { zone, half, flag, block: revealed } = page.state;
  const [{ blocks, fates, flags }, halved] = await Promise.all([page.call, half ? page.read("half") : []]);
  const flagged = Map.groupBy(flags, (each) => each.block), going = new Set(halved);
  const shown = blocks.filter((block) => (!zone || block.zone === zone) && (!flag || flagged.get(block.id)?.some((each) => each.kind === flag)));
  const freed = sum(blocks.filter((block) => going.has(block.id)).map((block) => block.tokens));
  const row = (block) => {
    const fate = fates[block.id], own = flagged.get(block.id) ?? [];
    const made = blockRow(block, page, {
      open: block.id === revealed || (flag && shown.length === 1),
      badges: [
        block.section && badge(block.section),
        [...Map.groupBy(own, (each) => each.kind)].map(([kind, alike]) => badge(alike.length > 1 ? `${kind} ×${alike.length}` : kind, "bad", alike[0].detail)),
        fate && badge(`${fate.action} at ${number(fate.call)}`, "later", fate.reason),
      ],
      details: () => [
        el("p.about", "From ", linked(block.origin, page), block.arrived && [", first seen by ", callLink(block.arrived, page)], ". ",
          block.reason && linked(`It was ${block.state} ${block.reason}. `, page),
          fate && [`It is ${fate.action} at `, callLink(fate.call, page), linked(`: ${fate.reason}.`, page)]),
        own.map((each) => el("p.note", linked(`${each.kind}: ${each.detail}`, page))),
      ],
    });
    made.classList.toggle("going", going.has(block.id));
    made.classList.toggle("revealed", block.id === revealed);
    return made;
  };
  return [
    el("div.tools",
      chip("all", "all", !zone, () => page.go({ zone: "" })),
      ZONES.map((name) => chip(name, name, zone === name, () => page.go({ zone: name }), `.${name}`)),
      flag && chip("flag", `${flag} ✕`, true, () => page.go({ flag: "" })),
      el("span.count", half ? `${plural(going.size, "block")} would go: ${plural(freed, "token")}` : plural(shown.length, "block")),
      chip("half", "If only half could stay", Boolean(half), () => page.go({ half: half ? "" : "1" }))),
    shown.length ? longList(shown, row, shown.findIndex((block) => block.id === revealed)) : empty("No block matches."),
  ];
}
