// Tokens by zone over the calls. Where calls outnumber pixels, each column shows the largest of its calls.

import { ZONES, button, byId, el, fill, keyed, number, percent, plural, short, sum, withProps } from "./dom.js";

const LEFT = 44, RIGHT = 16, TOP = 12, STRIP = 12, BOTTOM = 38, FEWEST = 10, MARK = 28;
const cached = (calls, at) => calls.cached_tokens[at] ?? calls.reused_tokens[at];

export function createChart(choose, chooseCompaction) {
  const canvas = byId("chart"), tip = byId("tip"), pen = canvas.getContext("2d");
  let calls = null, first = 0, end = 0, chosen = 0, hover = null, dragFrom = null;

  const width = () => canvas.clientWidth - LEFT - RIGHT;
  const xOf = (at) => LEFT + ((at - first) / (end - first)) * width();
  const indexAt = (x) => Math.max(first, Math.min(end - 1, first + Math.floor(((x - LEFT) / width()) * (end - first))));

  function columns() {
    const count = Math.max(1, Math.min(end - first, Math.floor(width() / 2)));
    return Array.from({ length: count }, (_, column) => {
      const [from, to] = [column, column + 1].map((edge) => first + Math.floor((edge * (end - first)) / count));
      let peak = from, hits = 0, tokens = 0, rewrites = 0;
      for (let at = from; at < to; at++) {
        if (calls.tokens[at] > calls.tokens[peak]) peak = at;
        hits += cached(calls, at);
        tokens += calls.tokens[at];
        rewrites += Boolean(calls.reason[at]) && !calls.compacted[at];
      }
      const x = Math.round(xOf(from));
      return { x, w: Math.round(xOf(to)) - x, peak, rewrites, hit: Math.min(hits / (tokens || 1), 1) };
    });
  }

  function draw() {
    if (!calls || width() < 2) return;
    const style = getComputedStyle(canvas), colour = (name) => style.getPropertyValue(`--${name}`);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    const floor = canvas.clientHeight - BOTTOM, bars = columns();
    const top = 1.1 * Math.max(1, ...bars.map(({ peak }) => Math.max(calls.tokens[peak], calls.trigger[peak])));
    const yOf = (tokens) => floor - (tokens / top) * (floor - TOP);
    const box = (name, x, y, w, h, alpha = 1) => {
      Object.assign(pen, { fillStyle: colour(name), globalAlpha: alpha }).fillRect(x, y, w, h);
      pen.globalAlpha = 1;
    };
    const write = (text, x, y, textAlign) => Object.assign(pen, { fillStyle: colour("muted"), textAlign }).fillText(text, x, y);

    for (const tokens of ticks(0, top, 5)) {
      box("line", LEFT, Math.round(yOf(tokens)), width(), 1);
      write(short(tokens), LEFT - 8, yOf(tokens) + 4, "right");
    }
    for (const call of ticks(first + 1, end, width() / 110)) write(number(call), xOf(call - 0.5), floor + 33, "center");
    write("cache", LEFT - 8, floor + 15, "right");
    for (const { x, w, peak, rewrites, hit } of bars) {
      const solid = w - (w > 6);
      let below = 0;
      for (const zone of ZONES) {
        const size = calls.zones[zone][peak];
        box(zone, x, yOf(below + size), solid, yOf(below) - yOf(below + size), calls.status[peak] === "sent" ? 1 : 0.45);
        below += size;
      }
      box("line", x, floor + 6, solid, STRIP);
      box("cache", x, floor + 6 + STRIP * (1 - hit), solid, STRIP * hit);
      if (rewrites) box("state", x + w / 2 - 1.5, 0, 3, 8);
    }
    pen.beginPath();
    for (const { x, w, peak } of bars) for (const edge of [x, x + w]) pen.lineTo(edge, yOf(calls.trigger[peak]));
    pen.setLineDash([5, 4]);
    Object.assign(pen, { strokeStyle: colour("muted"), lineWidth: 1 }).stroke();

    const span = (from, to, alpha) => box("text", xOf(from), TOP, Math.max(xOf(to + 1) - xOf(from), 1), floor + 18 - TOP, alpha);
    if (hover !== null) span(Math.min(hover, dragFrom ?? hover), Math.max(hover, dragFrom ?? hover), 0.14);
    if (chosen >= first && chosen < end) {
      box("text", xOf(chosen + 0.5) - 1, TOP, 2, floor + 18 - TOP);
      pen.beginPath();
      pen.arc(xOf(chosen + 0.5), TOP + 2, 4, 0, 2 * Math.PI);
      pen.fill();
    }
    byId("unzoom").hidden = end - first === calls.tokens.length;
  }

  /** A button for each compaction. Those too close to press apart share one, which zooms in on them. */
  function drawMarks() {
    const groups = [];
    for (let at = first; calls && at < end; at++) {
      if (!calls.compacted[at]) continue;
      if (groups.length && xOf(at) - xOf(groups.at(-1)[0]) < MARK) groups.at(-1).push(at);
      else groups.push([at]);
    }
    fill(byId("marks"), groups.map((group) => {
      const [at] = group, span = group.at(-1) - at, zooms = span && end - first > Math.max(FEWEST, span + 3);
      const title = span ? `${group.length} compactions, calls ${at + 1} to ${at + span + 1}` : `Compaction at call ${at + 1}`;
      const next = group.find((each) => each > chosen) ?? at;
      const press = () => (zooms ? zoom(at - 1, span + 3) : chooseCompaction(next + 1));
      const made = withProps(button(span ? short(group.length) : "▼", press), { title, ariaLabel: title, ariaCurrent: group.includes(chosen) });
      made.style.left = `${xOf(at + 0.5) - MARK / 2}px`;
      return keyed(`mark ${at}`, made);
    }));
  }

  function zoom(from, count) {
    const total = calls.tokens.length, size = Math.min(Math.max(Math.round(count), FEWEST), total);
    first = Math.max(0, Math.min(Math.round(from), total - size));
    end = first + size;
    drawMarks();
    draw();
  }

  function showTip(x) {
    const lines = ZONES.map((zone) => el(`div.key.${zone}`, zone, el("b", number(calls.zones[zone][hover]))));
    const source = calls.cached_tokens[hover] === null ? "reusable" : "from the cache";
    fill(tip, el("strong", `Call ${number(hover + 1)} · ${plural(calls.tokens[hover], "token")}`), lines,
      el("div.key.cache", source, el("b", percent(cached(calls, hover), calls.tokens[hover]))),
      calls.reason[hover] && el("p", calls.reason[hover]));
    tip.hidden = false;
    tip.style.left = `${x > canvas.clientWidth / 2 ? x - tip.offsetWidth - 14 : x + 14}px`;
  }

  canvas.onpointerdown = (event) => {
    if (!calls) return;
    canvas.setPointerCapture(event.pointerId);
    dragFrom = indexAt(event.offsetX);
  };
  canvas.onpointermove = (event) => {
    if (!calls) return;
    hover = indexAt(event.offsetX);
    showTip(event.offsetX);
    draw();
  };
  canvas.onpointerup = (event) => {
    if (dragFrom === null) return;
    const from = dragFrom, to = indexAt(event.offsetX);
    dragFrom = null;
    if (Math.abs(to - from) > 1 && Math.abs(xOf(to) - xOf(from)) > 6) zoom(Math.min(from, to), Math.abs(to - from) + 1);
    else choose(to + 1);
  };
  canvas.onpointerleave = () => {
    hover = null;
    tip.hidden = true;
    draw();
  };
  canvas.addEventListener("wheel", (event) => {
    if (!calls) return;
    event.preventDefault();
    const at = indexAt(event.offsetX), scale = Math.exp(event.deltaY / 400);
    zoom(at - (at - first) * scale + (event.deltaX / width()) * (end - first), (end - first) * scale);
  }, { passive: false });
  byId("unzoom").onclick = () => zoom(0, Infinity);
  new ResizeObserver(() => (drawMarks(), draw())).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;

  return {
    show(loaded) {
      calls = loaded;
      const hits = sum(calls.tokens.map((_, at) => cached(calls, at)));
      fill(byId("totals"), el("b", plural(calls.tokens.length, "call")), ` · ${plural(calls.compacted.filter(Boolean).length, "compaction")}`,
        ` · ${percent(hits, sum(calls.tokens))} of input cacheable`, el("span.hint", "drag or scroll to zoom"));
      zoom(0, Infinity);
    },
    clear() {
      calls = null;
      canvas.width = 0;
      tip.hidden = byId("unzoom").hidden = true;
      for (const id of ["totals", "marks"]) fill(byId(id));
    },
    select(call) {
      chosen = call - 1;
      zoom(chosen < first || chosen >= end ? chosen - (end - first) / 2 : first, end - first);
    },
  };
}

function ticks(from, to, wanted) {
  const rough = Math.max((to - from) / Math.max(wanted, 1), 1), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const values = [];
  for (let value = Math.ceil(from / step) * step; value <= to; value += step) values.push(value);
  return values;
}
