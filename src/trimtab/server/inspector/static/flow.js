// The data-flow graph, in three columns: sources, transformations, and the calls and scopes that saw the result.

import { badge, download, el, fill, line, number, plural, sum } from "./dom.js";

const WIDTH = 960, BOX = 176, HEIGHT = 24, GAP = 7, HEAD = 24;
const COLUMN = { source: 0, transformation: 1, calls: 2, scope: 2 };

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

export async function flow(page) {
  const { nodes, edges, mermaid } = await page.read("flow");
  const weight = (node) => sum(edges.filter((edge) => edge.start === node.id).map((edge) => edge.tokens));
  const columns = [0, 1, 2].map((at) => nodes.filter((node) => COLUMN[node.layer] === at).sort((a, b) => weight(b) - weight(a)));
  const height = Math.max(...columns.map((column) => column.length)) * (HEIGHT + GAP);
  const left = (at) => 1 + (at * (WIDTH - BOX - 2)) / 2, places = new Map();
  columns.forEach((column, at) => column.forEach((node, row) =>
    places.set(node.id, { node, x: left(at), y: HEAD + ((row + 0.5) * height) / column.length })));
  const most = Math.max(1, ...edges.map((edge) => edge.tokens));

  const paths = edges.map((edge) => {
    const from = places.get(edge.start), to = places.get(edge.end), middle = (from.x + BOX + to.x) / 2;
    return svg("path", {
      class: edge.outside_scope ? "edge outside" : "edge",
      d: `M${from.x + BOX},${from.y} C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`,
      "stroke-width": 1 + 14 * Math.sqrt(edge.tokens / most),
    }, svg("title", {}, `${from.node.label} → ${to.node.label}: ${plural(edge.items, "item")}, ${plural(edge.tokens, "token")}`));
  });
  const boxes = [...places.values()].map(({ node, x, y }) => {
    const box = svg("g", { class: `node ${node.layer}${node.marks.length ? " marked" : ""}`, transform: `translate(${x},${y - HEIGHT / 2})` },
      svg("title", {}, [node.label, ...node.marks].join("\n")),
      svg("rect", { width: BOX, height: HEIGHT, rx: node.layer === "transformation" ? HEIGHT / 2 : 6 }),
      svg("text", { x: BOX / 2, y: HEIGHT / 2 + 4 }, node.label.length > 26 ? `${node.label.slice(0, 25)}…` : node.label));
    const light = (on) => paths.forEach((path, at) => path.classList.toggle("faint", on && edges[at].start !== node.id && edges[at].end !== node.id));
    box.onpointerenter = () => light(true);
    box.onpointerleave = () => light(false);
    return box;
  });
  const heads = ["Source", "Transformation", "Seen by"].map((text, at) => svg("text", { class: "head", x: left(at) + BOX / 2, y: 16 }, text));
  // Three columns do not fit a phone, which gets the same edges as a list.
  const listed = [0, 1].map((at) => [el("h2", ["What was done to each source", "Who saw it"][at]), columns[at].map((node) => [
    el("h3", node.label),
    edges.filter((edge) => edge.start === node.id).map((edge) => line(el("span.grow", `→ ${places.get(edge.end).node.label}`),
      edge.outside_scope && badge("outside its scope", "bad"), el("span.muted", `${plural(edge.items, "item")}, ${number(edge.tokens)} tokens`))),
  ])]);
  return [
    el("div.tools", el("span.count", "Up to this call.", el("span.hint", "Thicker lines carry more tokens.")), download("Export Mermaid", "flow.mmd", mermaid)),
    nodes.map((node) => node.marks.map((mark) => line(badge(node.label, "bad"), mark))),
    svg("svg", { class: "flow", viewBox: `0 0 ${WIDTH} ${height + HEAD}`, role: "img", "aria-label": "The data-flow graph" }, heads, paths, boxes),
    el("div.flow-list", listed),
  ];
}
