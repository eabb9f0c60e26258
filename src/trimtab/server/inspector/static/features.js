// The tabs for what Trimtab wrote, loaded and spent: the note, the tools and the bill.

import { blockRow, callLink } from "./context.js";
import { el, empty, folded, line, longList, number, percent, plural, section, sum } from "./dom.js";
import { linked } from "./original.js";

const dollars = (amount) => amount.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: amount < 0.1 ? 4 : 2 });

export async function note(page) {
  const [{ blocks }, { purposes, summaries }] = await Promise.all([page.call, page.read("note")]);
  const sections = Map.groupBy(blocks.filter((block) => block.section), (block) => block.section);
  const text = (own) => el("pre.raw", own.map((block, at) =>
    [el("span.frame", linked(at ? block.before : block.before.trimStart(), page)), linked(block.text, page), el("span.frame", block.after && `${block.after}\n`)]));
  const cost = (each) => line(el("span", "The summariser used ", el("b", plural(each.tokens, "token")),
    `, ${percent(each.cached, each.tokens)} from the cache, reported at `, callLink(each.call, page), "."));
  return [
    el("p.about.lead", sections.size ? "What Trimtab added to this call, as the model reads it." : "Trimtab added nothing to this call."),
    [...sections].map(([name, own]) => folded("details.reason",
      [el("b", name), `: ${purposes[name] ?? "Trimtab added it"}`, el("span.muted", plural(sum(own.map((block) => block.tokens)), "token"))],
      () => text(own), ["summary", "ledger"].includes(name) || sections.size === 1)),
    summaries.length && section("What the summaries cost", summaries.toReversed(), cost),
  ];
}

export async function tools(page) {
  const [{ blocks }, { since, unloaded }] = await Promise.all([page.call, page.read("tools")]);
  const declared = blocks.filter((block) => block.kind === "tool"), hidden = blocks.filter((block) => block.hidden);
  const loadedAt = new Map(since);
  const row = (block) => blockRow(block, page, { badges: loadedAt.has(block.tool) && el("span.badge.good", `loaded at ${number(loadedAt.get(block.tool))}`) });
  return [
    hidden.length && section("Hidden steps: Trimtab answered these, and the client never saw them", hidden, (block) => blockRow(block, page)),
    section(`Tools that the model sees: ${number(declared.length)}`, declared, row, "This call declares no tool."),
    unloaded.length && [el("h2", `Not loaded: ${number(unloaded.length)}`), longList(unloaded, (name) => line(name))],
  ];
}

export async function bill(page) {
  const { fitted, hidden, summaries, whole, observed, reported } = await page.read("bill");
  const parts = [fitted, hidden, summaries], total = (name) => sum(parts.map((part) => part[name]));
  const priced = [...parts, whole].every((part) => part.dollars !== null), unit = priced ? "dollars" : "cost";
  const money = (amount) => (priced ? dollars(amount) : number(Math.round(amount)));
  const row = (name, part) => part.calls && el("tr", el("th", name),
    [number(part.calls), number(part.tokens), percent(part.cached, part.tokens), money(part[unit])].map((cell) => el("td", cell)));
  return [
    el(`div.verdict.${total(unit) <= whole[unit] ? "good" : "warn"}`,
      el("b", `${percent(total(unit), whole[unit])} of the cost of sending everything`),
      el("p", `${money(total(unit))} against ${money(whole[unit])}, for input on this branch up to this call.`)),
    el("table", el("tr", ["", "Calls", "Tokens", "Cached", "Cost"].map((head) => el("th", head))),
      row("Fitted calls", fitted), row("Hidden steps", hidden), row("Summaries", summaries), row("With nothing cut", whole)),
    observed && el("p.note", `${plural(observed, "call")} went out uncut, and only the estimate has them fitted.`),
    reported.calls && el("p", `The provider reported ${plural(reported.tokens, "token")} of input in ${plural(reported.calls, "call")}, `,
      `${percent(reported.cached, reported.tokens)} from its cache.`),
    empty(`An estimate, for a cache that never expires. ${priced
      ? "Dollars are list prices, and summaries count as input to the same model."
      : "The model has no list price, so cost is in tokens at the price of ordinary input, by the policy's prices."}`),
  ];
}
