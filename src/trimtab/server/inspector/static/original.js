// Handles as links, and the dialog that shows the whole text behind one.

import { button, byId, el, empty, fill, folded, longList, marked, number, plural, withProps } from "./dom.js";

const ONE = String.raw`m\d{1,9}(?:\.\d{1,4})?-\d{3}`, HANDLE = String.raw`\b${ONE}(?:\.\.${ONE})?\b`;

export const isHandle = (text) => new RegExp(`^${HANDLE}$`).test(text);
export const originalLink = (handle, page, text = "Whole original") => button(text, () => page.openOriginal(handle), ".link");
/** The text, with a link in place of each handle. */
export const linked = (text, page) => text.split(new RegExp(`(${HANDLE})`)).map((part, at) => (at % 2 ? originalLink(part, page, part) : part));

export async function showOriginal(page) {
  const dialog = byId("original"), { original: handle, text } = page.state;
  if (!handle) return fill(dialog).close();
  const found = await page.read("original", { handle, text }).catch((error) => error);
  if (page.state.original !== handle || found.name === "AbortError") return;
  const whole = (each) => el("pre.raw", marked(each.text, each.mark));
  const row = (each) => folded("details.reason", [each.origin, " ", el("span.about", each.text.slice(0, 80))], () => whole(each));
  const shown = (title, body) => fill(dialog, el("div.tools", el("span.grow", title), button("Close", () => dialog.close())), body);
  if (found instanceof Error) shown(handle, withProps(empty(found.message), { role: "alert" }));
  else if (found.length !== 1) shown([el("b", handle), ` · ${plural(found.length, "text")}`], longList(found, row));
  else shown([el("b", found[0].origin), ` · arrived at call ${number(found[0].arrived)} · ${plural(found[0].text.length, "character")}`], whole(found[0]));
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("mark")?.scrollIntoView({ block: "center" });
}
