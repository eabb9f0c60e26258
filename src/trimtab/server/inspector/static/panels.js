// The tabs that are plain lists: why, rules, memory and the raw request.

import { blockRow, callLink } from "./context.js";
import { badge, button, download, el, empty, folded, line, marked, number, section } from "./dom.js";
import { linked, originalLink } from "./original.js";

export async function why(page) {
  const { text } = page.state;
  if (!text) return empty("Type some text in the search box above, to learn whether this call saw it and, if not, why.");
  const found = await page.read("why", { text });
  const hit = (each, ...about) => el("div.hit",
    line(about, each.handle && originalLink(each.handle, page)),
    each.excerpt && el("pre.excerpt", marked(each.excerpt, each.mark)),
    each.original && folded("details.whole", "Whole original", () => el("pre.raw", each.original)));
  const lost = (loss) => hit(loss, badge(loss.action, "warn"), el("span.grow",
    loss.quoted_in && `A quotation (${loss.quoted_in}) of `, linked(loss.origin, page),
    loss.arrived && [", which came at ", callLink(loss.arrived, page), ","], " left at ", callLink(loss.call, page), linked(`: ${loss.reason}`, page)));
  return [
    el(`div.verdict.${found.seen ? "good" : "warn"}`, el("b", found.verdict), el("p", linked(found.explanation, page))),
    found.places.length && section("In view", found.places, (place) =>
      hit(place, badge(place.zone), el("span.grow", button(place.origin, () => page.reveal(place.block), ".link"), " ", badge(place.state)))),
    found.losses.length && section("What became of it", found.losses, lost),
  ];
}

export async function rules(page) {
  const found = await page.read("rules");
  const row = (rule) => line(badge(rule.block ? "in view" : "not in view", rule.block ? "good" : "bad"), el("span.grow", rule.text),
    el("span.muted", `turn ${number(rule.turn)}`),
    rule.block ? button("Show", () => page.reveal(rule.block), ".link") : button("Why?", () => page.go({ tab: "why", text: rule.text }), ".link"));
  return [
    section("The user's rules", found.rules, row, "No standing instruction was found in what the user has said."),
    section("Pins and the task", found.pins, (block) => blockRow(block, page), "Nothing is pinned in this call."),
  ];
}

export async function memory(page) {
  const found = await page.read("memory");
  return [
    el("p.about.lead", found.user ? ["The memory of the user ", el("b", found.user)] : "This conversation has no user, so only what is shared applies",
      found.tenant && [", in the tenant ", el("b", found.tenant)], "."),
    section("The profile that opened this conversation", found.profile, (block) =>
      line(el("span.grow", block.text), block.state === "erased" && badge("erased", "warn"), el("span.muted", block.origin)), "It opened without one."),
    section("Remembered in this call", found.shown, (block) => blockRow(block, page), "This call shows no memory, fact, lesson or recalled passage."),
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
