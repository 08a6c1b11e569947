"""Shapes and text, painted straight from arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF
from shiboken6 import VoidPtr

from ..common import theme
from ..common.widgets import LEFT

_SHORTEST_STUB = 14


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


def write_over(
    painter: QPainter, corner: QPointF, text: str, colour: QColor, backing: QColor | None = None
) -> None:
    """On a backing, so that curves behind it do not strike it through."""
    metrics = painter.fontMetrics()
    box = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 6, metrics.height())
    painter.fillRect(box, backing or theme.translucent(theme.current().surface, 215))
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
