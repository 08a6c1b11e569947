"""Axes whose ticks fall on round sizes and times."""

import math
from collections.abc import Callable
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from inspector.units import format_bytes

Ticks = list[tuple[float, str]]
# Takes the two ends of the range, and the most ticks that have room.
TickRule = Callable[[float, float, int], Ticks]
_WIDEST_GRID, _TICK = 20_000, 4  # pixels


def round_size(size: int) -> str:
    number, unit = format_bytes(size).split()
    return f"{float(number):g} {unit}"


def _decimal_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def fitted_sizes(
    lowest: float, highest: float, headroom: float, may_leave_zero: bool
) -> tuple[float, float]:
    """A y range for the curves. It leaves zero only if they are far above it."""
    highest = max(highest, 1024)
    span = max(highest - lowest, highest / 200)
    low, high = 0.0, highest * (1 + headroom)
    if may_leave_zero and lowest > highest / 2:
        low, high = highest - span * (1 + headroom), highest + 3 * span * headroom
    # In steps, so that the axis holds still while the view moves over like values.
    step = 2.0 ** math.floor(math.log2((high - low) / 16))
    return math.floor(low / step) * step, math.ceil(high / step) * step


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
        self.line_colour = self.text_colour = QColor()  # pyqtgraph copies a pen at each use
        self._bounds = QRectF()
        super().__init__(orientation)
        self.enableAutoSIPrefix(False)

    def _lay_out(self, painter: QPainter) -> tuple[list[QRectF], list[tuple[QPointF, str]]]:
        """The lines, and the labels at their baselines. The rule has spaced them already.

        pyqtgraph's own layout takes a quarter of a frame to find out which labels collide.
        """
        (low, high), (width, height) = self.range, (self.width(), self.height())
        is_left, metrics = self.orientation == "left", painter.fontMetrics()
        room = (height if is_left else width) / self.spacing
        # A tall plot spreads its ticks further apart than it must.
        most = max(1, int(min(room, 4 + room / 5) if is_left else room))
        self.labels = dict(self.rule(min(low, high), max(low, high), most))
        lines, texts = [] if is_left else [QRectF(0, 0, width, 1)], []
        ascent, lift = metrics.ascent(), metrics.height() / 2
        reach = self.linkedView().width() if self.grid else -_TICK
        for value, text in self.labels.items():
            share, length = (value - low) / (high - low), metrics.horizontalAdvance(text)
            if is_left:
                y = int(height * (1 - share))
                lines.append(QRectF(width, y, reach, 1))
                texts.append((QPointF(width - _TICK - 3 - length, y + ascent - lift), text))
            else:
                x = int(width * share)
                lines.append(QRectF(x, 0, 1, _TICK))
                if x + length / 2 <= self._bounds.right():
                    texts.append((QPointF(x - length // 2, _TICK + ascent), text))
        return lines, texts

    def updateAutoSIPrefix(self) -> None:
        """pyqtgraph would lay out the hidden title again at each change of range."""
        self.picture = None

    def paint(self, painter: QPainter, *_: Any) -> None:
        """pyqtgraph records a QPicture and plays it back, which doubles the cost of a frame."""
        painter.setFont(self.style["tickFont"] or painter.font())
        if self.picture is None:
            self.picture = self._lay_out(painter)
        lines, texts = self.picture
        for line in lines:
            painter.fillRect(line, self.line_colour)
        painter.setPen(self.text_colour)
        for start, text in texts:
            painter.drawText(start, text)

    def resizeEvent(self, event: Any = None) -> None:
        """The bounds leave room for the labels at both ends, and for the grid."""
        super().resizeEvent(event)
        self.prepareGeometryChange()
        margins = (0, -12, _WIDEST_GRID, 12) if self.orientation == "left" else (-40, -4, 16, 4)
        self._bounds = QRectF(QPointF(), self.size()).adjusted(*margins)

    def boundingRect(self) -> QRectF:
        return self._bounds

    def redraw(self) -> None:
        """For when its rule would now give other ticks for the same range."""
        self.setRange(*self.range)
