"""The chart of each system's resolved rate against its cost per resolved task."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from reportlab.graphics import renderSVG
from reportlab.graphics.shapes import Circle, Drawing, Line, PolyLine, String
from reportlab.lib.colors import Color

from touchstone.core.sanitize import counted
from touchstone.evaluation.comparison.schema import Comparison, Cost, Rate
from touchstone.evaluation.report import colours, fonts
from touchstone.evaluation.report.layout import patch

MOST_SYSTEMS = 12
_TITLE = "Resolved rate against cost per resolved task"
_SIZE, _LINE = 8, 11
_LEFT, _BOTTOM, _TOP, _MARGIN = 32, 30, 20, 14
_LABEL_WIDTH = 150
# Above this ratio of the highest cost to the lowest, the axis is logarithmic, to keep the cheap systems apart.
_LOG_RATIO = 25
_Anchor = Literal["start", "middle", "end"]
_Prepare = Callable[[str, int], str]


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def overlap(self, other: "_Box") -> float:
        across = min(self.right, other.right) - max(self.left, other.left)
        return max(across, 0) * max(min(self.top, other.top) - max(self.bottom, other.bottom), 0)


@dataclass(frozen=True)
class _System:
    label: str
    colour: Color
    rate: Rate
    cost: Cost | None


@dataclass(frozen=True)
class _CostAxis:
    ticks: Sequence[float]
    logarithmic: bool
    left: float
    right: float

    @classmethod
    def of(cls, costs: Sequence[Cost], left: float, right: float) -> "_CostAxis":
        cheapest, dearest = min(cost.point for cost in costs), min(max(cost.point for cost in costs), 1e12)
        # One very wide interval is cut, so that it does not press all the points into a corner.
        most = max(min(max(cost.high or cost.point for cost in costs), 3 * dearest), dearest)
        if 1e-6 < cheapest < dearest / _LOG_RATIO:
            powers = range(math.floor(math.log10(cheapest)), math.ceil(math.log10(most)) + 1)
            return cls([10.0**power for power in powers], True, left, right)
        most = max(most, 1e-6) if most > 0 else 1
        unit = 10.0 ** math.floor(math.log10(most / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * 5 >= most)
        return cls([step * index for index in range(math.ceil(most / step) + 1)], False, left, right)

    def place(self, dollars: float) -> float:
        scale = math.log10 if self.logarithmic else float
        least, most = self.ticks[0], self.ticks[-1]
        share = (scale(min(max(dollars, least), most)) - scale(least)) / (scale(most) - scale(least))
        return self.left + share * (self.right - self.left)


def chart_svg(comparison: Comparison) -> str:
    """The chart as an SVG document, with no script and nothing to fetch."""
    # A browser finds a font for any script, so names are not spelled out.
    drawing = _Chart(comparison, 500, 280, "Helvetica", fonts.one_line).drawing
    family = {"Helvetica": {"font-family": "Helvetica, Arial, sans-serif"}}
    # The letters are a little smaller than their room, as a browser without Helvetica may take a wider font.
    svg: str = renderSVG.drawToString(
        drawing,
        fontHacks=family,
        fontSizer=lambda size: f"{0.88 * size:g}px",
        svgAttrs={"width": "900", "height": "504"},
    )
    return svg.replace("<title>...<", f"<title>{_TITLE}<", 1).replace("<desc>...<", "<desc>With 95% intervals<", 1)


def chart(comparison: Comparison, width: float, height: float) -> Drawing:
    return _Chart(comparison, width, height, fonts.REGULAR, fonts.settable).drawing


def colour_of(position: int) -> Color:
    return colours.SYSTEMS[position % len(colours.SYSTEMS)]


class _Chart:
    def __init__(self, comparison: Comparison, width: float, height: float, font: str, prepare: _Prepare) -> None:
        self.drawing, self._font = Drawing(width, height), font
        self._plot = _Box(_LEFT, _BOTTOM, width - 1, height - _TOP)
        self._bars: list[_Box] = []
        self.drawing.add(patch(0, 0, width, height, colours.WHITE))
        systems = list(_systems(comparison, prepare))
        priced = [system.cost for system in systems if system.cost]
        unpriced = len(systems) - len(priced)
        # Systems with no cost figure get a strip of their own, so that they do not look free.
        divide = self._plot.right - (min(70 + 20 * unpriced, 190) if unpriced else 0) if priced else _LEFT
        if unpriced:
            self._draw_strip(divide)
        self._draw_rate_axis(len(comparison.systems) - len(systems))
        axis = _CostAxis.of(priced, _LEFT + _MARGIN, divide - 1.5 * _MARGIN) if priced else None
        if axis:
            self._draw_cost_axis(axis)
        spare = (divide + (self._plot.right - divide) * (index + 0.5) / unpriced for index in range(unpriced))
        places = [axis.place(each.cost.point) if axis and each.cost else next(spare) for each in systems]
        for system, x in zip(systems, places, strict=True):
            self._draw_intervals(system, x, axis)
        self._draw_points([(system, x, self._y(system.rate.point)) for system, x in zip(systems, places, strict=True)])

    def _y(self, rate: float) -> float:
        return self._plot.bottom + 6 + min(max(rate, 0), 1) * (self._plot.top - self._plot.bottom - 12)

    def _text(self, x: float, y: float, text: str, anchor: _Anchor = "start", colour: Color = colours.MUTED) -> None:
        self.drawing.add(String(x, y, text, fontName=self._font, fontSize=_SIZE, fillColor=colour, textAnchor=anchor))

    def _line(self, x1: float, y1: float, x2: float, y2: float, colour: Color, width: float = 0.4) -> None:
        self.drawing.add(Line(x1, y1, x2, y2, strokeColor=colour, strokeWidth=width))

    def _draw_strip(self, left: float) -> None:
        _, bottom, right, top = self._plot
        self.drawing.add(patch(left, bottom, right - left, top - bottom, colours.SHADE))
        self._text((left + right) / 2, bottom - _LINE, "No cost figure", "middle")

    def _draw_rate_axis(self, left_out: int) -> None:
        plot = self._plot
        for rate in (0, 0.25, 0.5, 0.75, 1):
            self._line(plot.left, self._y(rate), plot.right, self._y(rate), colours.RULE)
            self._text(plot.left - 5, self._y(rate) - 3, f"{rate:.0%}", "end")
        self._text(2, plot.top + 8, "Resolved (higher is better)")
        note = f" Not drawn: {counted(left_out, 'system')}." if left_out else ""
        self._text(plot.right, plot.top + 8, f"Lines show 95% intervals.{note}", "end")

    def _draw_cost_axis(self, axis: _CostAxis) -> None:
        for tick in axis.ticks[:: 1 + len(axis.ticks) // 9]:
            x, cents = axis.place(tick), 0.01 <= (tick if axis.logarithmic else axis.ticks[1]) < 1
            self._line(x, self._plot.bottom, x, self._plot.top, colours.RULE)
            self._text(x, self._plot.bottom - _LINE, f"${tick:.2f}" if cents else f"${tick:,g}", "middle")
        scale = "; logarithmic scale" if axis.logarithmic else ""
        self._text((axis.left + axis.right) / 2, 4, f"Cost per resolved task (lower is better{scale})", "middle")

    def _draw_intervals(self, system: _System, x: float, axis: _CostAxis | None) -> None:
        colour, cost = system.colour, system.cost
        low, y, high = map(self._y, (system.rate.low, system.rate.point, system.rate.high))
        self._line(x, low, x, high, colour, 0.9)
        self._bars.append(_Box(x - 2, low, x + 2, high))
        for end in (low, high):
            self._line(x - 2, end, x + 2, end, colour, 0.9)
        if not axis or not cost or cost.low is None or cost.high is None:
            return
        left, right = axis.place(cost.low), axis.place(cost.high)
        self._line(left, y, right, y, colour, 0.9)
        self._bars.append(_Box(left, y - 2, right, y + 2))
        for end, back, is_cut in ((left, 4, cost.low < axis.ticks[0]), (right, -4, cost.high > axis.ticks[-1])):
            # An arrow says that the interval goes on past the axis.
            tail = end + back * is_cut
            self.drawing.add(PolyLine([tail, y - 2, end, y, tail, y + 2], strokeColor=colour, strokeWidth=0.9))

    def _draw_points(self, points: Sequence[tuple[_System, float, float]]) -> None:
        taken = [_Box(x - 5, y - 5, x + 5, y + 5) for _, x, y in points]
        boxes = []
        for system, x, y in points:
            boxes.append(box := self._room_for(fonts.width(system.label, _SIZE) + 4, x, y, taken))
            taken.append(box)
            near_x, near_y = min(max(x, box.left), box.right), min(max(y, box.bottom + 2), box.top - 2)
            if math.hypot(near_x - x, near_y - y) > 10:
                leader = Line(x, y, near_x, near_y, strokeColor=system.colour, strokeWidth=0.5, strokeDashArray=[1, 2])
                self.drawing.add(leader)
        for (system, x, y), box in zip(points, boxes, strict=True):
            size = (box.right - box.left, box.top - box.bottom)
            self.drawing.add(patch(box.left, box.bottom, *size, colours.WHITE))
            self._text(box.left + 2, box.bottom + 2.5, system.label, colour=system.colour)
            self.drawing.add(Circle(x, y, 3.6, fillColor=system.colour, strokeColor=colours.WHITE, strokeWidth=0.7))

    def _room_for(self, width: float, x: float, y: float, taken: Sequence[_Box]) -> _Box:
        """The place for a label that is inside the plot, covers no point or label, and is near and clear of lines."""

        def penalty(choice: tuple[float, _Box]) -> float:
            distance, box = choice
            lost = width * _LINE - box.overlap(self._plot) + sum(map(box.overlap, taken))
            return 100 * lost + sum(map(box.overlap, self._bars)) / 3 + distance

        choices = (
            (math.hypot(gap, rise), _Box(left, bottom, left + width, bottom + _LINE))
            for rise in range(3, 160, _LINE + 1)
            for bottom in (y + rise, y - rise - _LINE)
            for gap in (5, 18, 36, 60)
            for left in (x + gap, x - gap - width)
        )
        return min(choices, key=penalty)[1]


def _systems(comparison: Comparison, prepare: _Prepare) -> Iterator[_System]:
    for position, system in enumerate(comparison.systems[:MOST_SYSTEMS]):
        if system.resolved:
            names = (prepare(system.name, limit) for limit in range(45, 4, -2))
            label = next(name for name in names if fonts.width(name, _SIZE) <= _LABEL_WIDTH)
            if system.name == comparison.baseline and len(comparison.systems) > 1:
                label += " (baseline)"
            yield _System(label, colour_of(position), system.resolved, system.cost_per_resolved)
