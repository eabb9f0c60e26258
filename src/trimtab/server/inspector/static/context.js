// The chosen call: its figures beside the page, and its blocks.

import { ZONES, badge, button, el, empty, fill, longList, number, percent, plural, sum, withProps } from "./dom.js";

const STATUS = {
  observed: "Observed only: the caller's own request was sent. The chart shows the fitted size.",
  unsent: "This version was logged between calls, and not sent.",
};
const filters = { zone: "", half: false };

export function facts({ summary, blocks, flags, decisions, warnings, outcome }, page) {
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
  return [
    el("p.total", el("b", number(total)), ` of ${number(summary.window)} tokens`),
    meter,
    sizes.map(([zone, size]) => el(`div.key.${zone}`, zone, el("b", number(size)))),
    el("hr"),
    row("Policy", summary.policy),
    row("Prefix reused", percent(summary.reused_tokens, summary.tokens)),
    row("Cached by provider", summary.cached_tokens !== null && number(summary.cached_tokens)),
    row("Parent", summary.parent && summary.parent !== summary.number - 1 && callLink(summary.parent, page)),
    row("Time", summary.time && new Date(summary.time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
    [STATUS[summary.status], summary.reason && `Rewritten: ${summary.reason}`, outcome.error, ...warnings]
      .map((text) => text && el("p.note", text)),
    flags.length && [
      el("h2", "Flags"),
      flags.slice(0, 30).map((flag) => button([el("b", flag.kind), el("span", flag.origin)], () => page.reveal(flag.block), ".flag")),
    ],
    decisions.length && [
      el("h2", "Decisions"),
      [...actions].map(([action, made]) => el("details.decision",
        el("summary", action, el("b", number(sum(made.map((decision) => decision.seqs?.length || 1))))),
        made.map((decision) => el("p", [decision.tool, decision.text, decision.reason].filter(Boolean).join(": "))))),
    ],
    outcome.reply && [el("h2", "Reply"), el("pre.reply", outcome.reply)],
  ];
}

export const callLink = (call, page) => button(`call ${number(call)}`, () => page.go({ call }), ".link");

export function blockRow(block, badges = [], details = () => []) {
  const tone = ["verbatim", "added", "quoted", "densified"].includes(block.state) ? "plain" : "warn";
  const row = el(`details.block.${block.zone}`, el("summary",
    el("span.kind", block.kind),
    withProps(el("span.origin", block.origin.replace(/^message (\d+), /, "#$1 ")), { title: block.origin }),
    el("span.preview", block.text.slice(0, 240)),
    el("span.badges", block.state !== "verbatim" && badge(block.state, tone, block.reason), badges),
    el("span.tokens", number(block.tokens))));
  row.dataset.id = block.id;
  row.addEventListener("toggle", () => {
    const text = el("pre", el("span.frame", block.before.replace(/^\n/, "")), block.text, el("span.frame", block.after));
    row.append(el("div.body", details(), text));
  }, { once: true });
  return row;
}

export async function context(page) {
  const { blocks, fates, flags } = await page.call;
  const flagged = Map.groupBy(flags, (flag) => flag.block), holder = el("div");
  const wanted = page.takeRevealed();
  if (wanted) filters.zone = "";

  async function draw(revealed) {
    const going = new Set(filters.half ? await page.read("half") : []);
    const shown = blocks.filter((block) => !filters.zone || block.zone === filters.zone);
    const pick = (change) => () => (Object.assign(filters, change), draw().catch(page.fail));
    const chip = (text, on, change, zone) => withProps(button(text, pick(change), `.chip${zone ? `.${zone}` : ""}`), { ariaPressed: on });
    const freed = sum(blocks.filter((block) => going.has(block.id)).map((block) => block.tokens));
    const row = (block) => {
      const fate = fates[block.id], own = flagged.get(block.id) ?? [];
      const made = blockRow(block,
        [own.map((flag) => badge(flag.kind, "bad", flag.detail)), fate && badge(`${fate.action} at ${number(fate.call)}`, "later", fate.reason)],
        () => [
          el("p.about", `From ${block.origin}`, block.arrived && [", first seen by ", callLink(block.arrived, page)], ". ",
            block.reason && `It was ${block.state} ${block.reason}. `,
            fate && [`It is ${fate.action} at `, callLink(fate.call, page), `: ${fate.reason}.`]),
          own.map((flag) => el("p.note", `${flag.kind}: ${flag.detail}`)),
        ]);
      made.classList.toggle("going", going.has(block.id));
      if (block.id === revealed) {
        made.open = true;
        requestAnimationFrame(() => made.scrollIntoView({ block: "center" }));
      }
      return made;
    };
    fill(holder,
      el("div.tools", chip("all", !filters.zone, { zone: "" }), ZONES.map((zone) => chip(zone, filters.zone === zone, { zone }, zone)),
        el("span.count", filters.half ? `${plural(going.size, "block")} would go: ${plural(freed, "token")}` : plural(shown.length, "block")),
        chip("If only half could stay", filters.half, { half: !filters.half })),
      shown.length ? longList(shown, row, shown.findIndex((block) => block.id === revealed)) : empty("This zone is empty."));
  }
  await draw(wanted);
  return holder;
}
