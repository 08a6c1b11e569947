"""Axes whose ticks fall on round sizes and times."""

import math
from collections.abc import Callable
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter

from inspector.units import format_bytes

Ticks = list[tuple[float, str]]
# Takes the two ends of the range, and the most ticks that have room.
TickRule = Callable[[float, float, int], Ticks]
_WIDEST_GRID = 20_000  # pixels


def round_size(size: int) -> str:
    number, unit = format_bytes(size).split()
    return f"{float(number):g} {unit}"


def _decimal_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def byte_ticks(low: float, high: float, most: int) -> Ticks:
    least = max((high - low) / most, 1)
    if low <= 0:
        step = 1 << math.ceil(math.log2(least))
        return [(size, round_size(int(size))) for size in _multiples(step, 0, high)]
    # Far from zero, neighbouring ticks differ only in their last digits.
    unit, scale = format_bytes(high).split()[1], 1024 ** int(math.log(max(high + 0.5, 1), 1024))
    sizes = _multiples(_decimal_step(least / scale), low / scale, high / scale)
    return [(size * scale, f"{size:g} {unit}") for size in sizes]


def count_ticks(low: float, high: float, most: int) -> Ticks:
    step = _decimal_step(max((high - low) / most, 1))
    return [(count, f"{count:,.0f}") for count in _multiples(step, low, high)]


def time_ticks(start: float, end: float, most: int) -> Ticks:
    """In nanoseconds."""
    step = _decimal_step(max((end - start) / most, 1))
    unit, scale = ("s", 1e9) if end >= 1e9 else ("ms", 1e6) if end >= 1e6 else ("µs", 1e3)
    digits = max(0, round(math.log10(scale)) - math.floor(math.log10(step)))
    return [(tick, f"{tick / scale:.{digits}f} {unit}") for tick in _multiples(step, start, end)]


class Axis(pg.AxisItem):
    def __init__(self, orientation: str, rule: TickRule) -> None:
        self.rule = rule
        self.spacing = 40.0  # the least room between two ticks, in pixels
        self.labels: dict[float, str] = {}  # as last drawn
        self.picture: Any = None  # what to draw, until pyqtgraph drops it at a change
        self._bounds = QRectF()
        super().__init__(orientation, maxTickLength=4)
        self.enableAutoSIPrefix(False)
        self.setStyle(tickAlpha=255, autoExpandTextSpace=False, tickTextOffset=3)

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[float]]]:
        room = pixels / self.spacing
        # A tall plot spreads its ticks further apart than it must.
        most = max(1, int(min(room, 4 + room / 5) if self.orientation == "left" else room))
        self.labels = dict(self.rule(min(low, high), max(low, high), most))
        return [(1, list(self.labels))]

    def tickStrings(self, values: list[float], *_: Any) -> list[str]:
        return [self.labels[value] for value in values]

    def updateAutoSIPrefix(self) -> None:
        """pyqtgraph would lay out the hidden title again at each change of range."""
        self.picture = None
        self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        """pyqtgraph records a QPicture and plays it back, which doubles the cost of a frame."""
        if self.picture is None:
            painter.setFont(self.style["tickFont"] or painter.font())
            self.picture = self.generateDrawSpecs(painter)
        if self.picture is not None:
            self.drawPicture(painter, *self.picture)

    def resizeEvent(self, event: Any = None) -> None:
        """pyqtgraph leaves out a label that reaches beyond the bounds, such as the one at zero."""
        super().resizeEvent(event)
        self.prepareGeometryChange()
        margins = (0, -12, _WIDEST_GRID, 12) if self.orientation == "left" else (-40, -4, 16, 4)
        self._bounds = QRectF(QPointF(), self.size()).adjusted(*margins)

    def boundingRect(self) -> QRectF:
        return self._bounds

    def redraw(self) -> None:
        """For when its rule would now give other ticks for the same range."""
        self.setRange(*self.range)
