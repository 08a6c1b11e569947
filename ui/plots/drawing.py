"""Axis ticks, and shapes painted straight from arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF
from shiboken6 import VoidPtr

from inspector.units import format_bytes

from ..common import theme
from ..common.widgets import LEFT

_SHORTEST_STUB = 14


def byte_ticks(top: float, most: int) -> list[tuple[int, str]]:
    step = 1 << max(0, math.ceil(math.log2(max(top, 1) / max(most, 1))))
    return [(size, round_size(size)) for size in range(0, int(top) + 1, step)]


def round_size(size: int) -> str:
    number, unit = format_bytes(size).split()
    return f"{float(number):g} {unit}"


def time_ticks(start: float, end: float, most: int) -> list[tuple[float, str]]:
    least = max((end - start) / max(most, 1), 1)
    power = 10 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    unit, scale = ("s", 1e9) if end >= 1e9 else ("ms", 1e6) if end >= 1e6 else ("µs", 1e3)
    digits = max(0, round(math.log10(scale)) - math.floor(math.log10(step)))
    ticks = (step * n for n in range(math.ceil(start / step), math.floor(end / step) + 1))
    return [(tick, f"{tick / scale:.{digits}f} {unit}") for tick in ticks]


def _stairs(edges: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """The corners of a step function, with level stretches merged."""
    y = np.round(y)
    starts = np.flatnonzero(np.diff(y, prepend=np.nan) != 0)
    x = np.append(edges[starts], edges[-1])
    return np.column_stack((np.repeat(x, 2)[1:-1], np.repeat(y[starts], 2)))


def fill_band(
    painter: QPainter, edges: NDArray[Any], top: NDArray[Any], bottom: ArrayLike, colour: QColor
) -> None:
    """Fills between two heights that are given for each column between `edges`."""
    lower = _stairs(edges, np.broadcast_to(bottom, top.shape))
    points = np.concatenate((_stairs(edges, top), lower[::-1]))
    polygon = QPolygonF()
    polygon.resize(len(points))
    # Filled through its own memory: a QPointF for each corner would take longer than painting.
    memory: Any = VoidPtr(polygon.data(), points.size * 8, True)  # type: ignore[call-arg, arg-type]
    np.frombuffer(memory, np.float64)[:] = points.ravel()
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawPolygon(polygon)


def fill_rects(painter: QPainter, colour: QColor, *sides: ArrayLike) -> None:
    """`sides` are x, y, width and height."""
    table = np.column_stack(np.broadcast_arrays(*sides))
    if len(table):
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawRects([QRectF(*sides) for sides in table.tolist()])


def write_over(painter: QPainter, corner: QPointF, text: str, colour: QColor) -> None:
    """On a backing, so that curves behind it do not strike it through."""
    metrics = painter.fontMetrics()
    box = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 6, metrics.height())
    painter.fillRect(box, theme.translucent(theme.current().surface, 215))
    write(painter, box, text, colour, Qt.AlignmentFlag.AlignCenter)


def write(
    painter: QPainter, box: QRectF, text: str, colour: QColor, align: Qt.AlignmentFlag = LEFT
) -> None:
    """One line, shortened to fit, or left out where hardly any of it would."""
    metrics, width = painter.fontMetrics(), int(box.width())
    fits = metrics.horizontalAdvance(text) <= width
    shown = text if fits else metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, width)
    if fits or len(shown) >= _SHORTEST_STUB:
        painter.setPen(colour)
        painter.drawText(box, int(align | Qt.TextFlag.TextSingleLine), shown)
