"""Three kinds of chart, as SVG. The numbers in the drawing code are pixels."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from math import ceil, floor, log10
from typing import NamedTuple

WIDTH = 480
BLUE, ORANGE, GREEN, GREY, INK, RULE = "#1f6fb5", "#d9622b", "#1a7f56", "#7b8794", "#1f2933", "#e4e7eb"
_ROW, _TOP, _LABELS = 22, 34, 140
"""The height of a row, the room for the title, and the width of the labels."""
_MOST_POINTS = 600
"""A line has no more pixels than this to show them in."""
_LABEL_CHARS = 22
"""What fits the width of the labels."""

Point = tuple[float, float]


class _Axis:
    """Maps values onto pixels, with round ticks. A `tight` axis has whole ticks and ends at the largest value."""

    def __init__(self, values: Iterable[float], start: float, end: float, tight: bool = False) -> None:
        values = [0, *values]
        low, high = min(values), max(values)
        rough = max((high - low or 1) / 5, 1 if tight else 0)
        power = 10.0 ** floor(log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
        first, last = floor(low / step), (floor if tight else ceil)(round(high / step, 6))
        self.ticks = [step * at for at in range(first, max(last, first + 1) + 1)]
        self._start, self._scale = start, (end - start) / (max(self.ticks[-1], high) - self.ticks[0])

    def __call__(self, value: float) -> float:
        return round(self._start + (value - self.ticks[0]) * self._scale, 1)


class Lines(NamedTuple):
    """Values over the calls of a conversation."""

    title: str
    unit: str
    series: Mapping[str, Sequence[Point]]

    def svg(self) -> str:
        series = {name: points for name, points in self.series.items() if points}
        if not series:
            return ""
        every = [point for points in series.values() for point in points]
        x = _Axis((at for at, _ in every), 56, WIDTH - 18, tight=True)
        y = _Axis([*(value for _, value in every), *([1] if self.unit == "share" else [])], 206, 52)
        marks = [_text(WIDTH - 18, 238, "call", "end")]
        for tick in y.ticks:
            marks += [_line(56, y(tick), WIDTH - 18, y(tick)), _text(50, y(tick) + 4, _short(tick, self.unit), "end")]
        marks += [_text(x(tick), 222, _short(tick, ""), "middle") for tick in x.ticks]
        left = 56.0
        for (name, points), colour in zip(series.items(), (BLUE, ORANGE, GREEN), strict=False):
            path = " ".join(f"{x(at)},{y(value)}" for at, value in _thinned(points))
            marks.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
            if len(points) == 1:
                marks.append(_dot(x(points[0][0]), y(points[0][1]), colour))
            marks += [_line(left, 36, left + 14, 36, colour, 3), _text(left + 19, 40, name)]
            left += 36 + 6.5 * len(name)
        return _svg(self.title, 244, marks)


class Bars(NamedTuple):
    title: str
    unit: str
    values: Mapping[str, float]
    highlight: str | None = None
    """The one bar in colour, where the others are there for comparison."""

    @property
    def height(self) -> int:
        return _TOP + _ROW * len(self.values) + 6

    def svg(self) -> str:
        x = _Axis(self.values.values(), _LABELS, WIDTH - 64)
        marks = [_line(_LABELS, _TOP - 4, _LABELS, self.height - 8, GREY)]
        for row, (name, value) in enumerate(self.values.items()):
            top, colour = _TOP + _ROW * row, BLUE if self.highlight in (None, name) else "#b4bdc7"
            marks += [
                _label(name, top + 12),
                f'<rect x="{_LABELS}" y="{top}" width="{x(value) - _LABELS:.1f}" height="15" fill="{colour}"/>',
                _text(x(value) + 5, top + 12, _short(value, self.unit), fill=INK),
            ]
        return _svg(self.title, self.height, marks)


class Intervals(NamedTuple):
    """Changes in a share, each with its interval and its verdict."""

    title: str
    rows: Mapping[str, tuple[float, float | None, float | None, str]]

    def svg(self) -> str:
        x = _Axis((value for row in self.rows.values() for value in row[:3] if value is not None), _LABELS, WIDTH - 24)
        bottom = _TOP + _ROW * len(self.rows)
        marks = []
        for tick in x.ticks:
            marks.append(_line(x(tick), _TOP - 4, x(tick), bottom, RULE if tick else GREY))
            marks.append(_text(x(tick), bottom + 15, "+" * (tick > 0) + _short(tick, "share"), "middle"))
        for row, (name, (change, low, high, verdict)) in enumerate(self.rows.items()):
            middle, colour = _TOP + _ROW * row + 9, {"better": GREEN, "worse": ORANGE}.get(verdict, GREY)
            marks += [_label(name, middle + 4), _dot(x(change), middle, colour)]
            if low is not None and high is not None:
                marks.append(_line(x(low), middle, x(high), middle, colour, 2))
        return _svg(self.title, bottom + 22, marks)


def _thinned(points: Sequence[Point]) -> Sequence[Point]:
    """The lowest and the highest of each stretch, so that no spike is lost."""
    if len(points) <= _MOST_POINTS:
        return points
    size = ceil(2 * len(points) / _MOST_POINTS)
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    extremes = (pick(stretch, key=lambda point: point[1]) for stretch in stretches for pick in (min, max))
    return sorted({points[0], *extremes, points[-1]})


def _short(value: float, unit: str) -> str:
    if unit == "share":
        return f"{round(value * 100, 1):g}%"
    if unit == "ms":
        return f"{value:,.0f} ms" if value >= 100 else f"{round(value, 2):.3g} ms"
    size, suffix = next(
        pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")) if value >= pair[0] or pair[0] == 1
    )
    return f"{value / size:.3g}{suffix}"


def _svg(title: str, height: int, marks: Iterable[str]) -> str:
    return (
        f'<svg width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(title)}"'
        f' font-family="system-ui, sans-serif" font-size="11">'
        f'<text y="16" font-size="13" font-weight="600" fill="{INK}">{escape(title)}</text>{"".join(marks)}</svg>'
    )


def _label(name: str, y: float) -> str:
    return _text(_LABELS - 8, y, name if len(name) <= _LABEL_CHARS else name[: _LABEL_CHARS - 1] + "…", "end", INK)


def _text(x: float, y: float, text: str, anchor: str = "start", fill: str = "#5f6b7a") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{fill}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str = RULE, width: int = 1) -> str:
    return f'<line x1="{x1:g}" y1="{y1:g}" x2="{x2:g}" y2="{y2:g}" stroke="{colour}" stroke-width="{width}"/>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:g}" cy="{y:g}" r="4" fill="{colour}"/>'
