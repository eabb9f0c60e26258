// Strings only ever become text nodes, so nothing in a conversation can be markup.

export const ZONES = ["system", "state", "history", "data"];
export const byId = (id) => document.getElementById(id);
export const number = new Intl.NumberFormat("en").format;
export const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const percent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** el("div.a.b", child, [more]) */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export const withProps = Object.assign;
export const button = (text, onclick, kind = "") => withProps(el(`button${kind}`, text), { onclick, type: "button" });
export const badge = (text, tone = "plain", title = "") => withProps(el(`span.badge.${tone}`, text), { title });
export const empty = (text) => el("p.empty", text);
export const line = (...children) => el("div.line", children);
/** `data-key` names a control, so that it has the focus again once it is drawn anew. */
export const keyed = (key, element) => ((element.dataset.key = key), element);
export const chip = (key, text, on, onclick, kind = "") => keyed(key, withProps(button(text, onclick, `.chip${kind}`), { ariaPressed: on }));

/** The server counts code points, where JavaScript counts UTF-16 units. */
export function marked(text, [start, end] = [0, 0]) {
  if (start === end) return text;
  const characters = Array.from(text), part = (from, to) => characters.slice(from, to).join("");
  return [part(0, start), el("mark", part(start, end)), part(end)];
}

/** A <details> whose body is drawn when it is first opened. */
export function folded(name, summary, body, open = false) {
  const details = el(name, el("summary", summary));
  const draw = () => details.append(fill(document.createDocumentFragment(), body()));
  if (open) draw();
  else details.addEventListener("toggle", draw, { once: true });
  return withProps(details, { open });
}

export function download(label, name, text) {
  return button(label, () => {
    const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
    withProps(el("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
  });
}

/** A list that draws its rows a few hundred at a time, as they are scrolled to. */
export function longList(items, draw, atLeast = 0) {
  const list = el("div.rows");
  const end = el("div.more");
  let drawn = 0;
  const watcher = new IntersectionObserver(([seen]) => seen.isIntersecting && extend(0), { rootMargin: "600px" });
  function extend(least) {
    const batch = items.slice(drawn, Math.max(drawn, least) + 200);
    list.append(fill(document.createDocumentFragment(), batch.map((item, at) => draw(item, drawn + at))));
    drawn += batch.length;
    watcher.disconnect();
    if (drawn < items.length) watcher.observe(end);
  }
  extend(atLeast);
  return [list, end];
}

export const section = (title, items, draw, otherwise) => [el("h2", title), items.length ? longList(items, draw) : empty(otherwise)];

export async function api(name, query = {}, signal = undefined) {
  const given = Object.entries(query).filter(([, value]) => value);
  const response = await fetch(`api/${name}?${new URLSearchParams(given)}`, { signal });
  const body = await response.json().catch(() => null);
  signal?.throwIfAborted();
  if (!response.ok || !body) throw new Error(body?.error?.message ?? body?.error ?? `The server answered ${response.status}.`);
  return body;
}
