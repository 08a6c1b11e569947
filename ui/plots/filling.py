"""Rectangles painted straight from arrays, with no Python object for each."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyqtgraph.Qt.internals import PrimitiveArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter


def fill_rects(painter: QPainter, colour: QColor, xs: NDArray[Any], *sides: ArrayLike) -> None:
    """`sides` are y, width and height."""
    if len(xs):
        rects = PrimitiveArray(QRectF, 4)
        rects.resize(len(xs))
        for column, values in zip(rects.ndarray().T, (xs, *sides), strict=True):
            column[:] = values
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawRects(*rects.drawargs())


def fill_band(
    painter: QPainter, edges: NDArray[Any], top: NDArray[Any], bottom: Any, colour: QColor
) -> None:
    """Fills between two heights that are given for each column between `edges`.

    A ragged polygon takes Qt ten times as long as its columns do. Level columns are merged, and so
    is the strip that all of them cover.
    """
    top, bottom = np.rint(top), np.rint(bottom + 0 * top)
    is_step = np.ones(len(edges), bool)
    is_step[1:-1] = (top[1:] != top[:-1]) | (bottom[1:] != bottom[:-1])
    steps = is_step.nonzero()[0]
    xs, top, bottom = edges[steps], top[steps[:-1]], bottom[steps[:-1]]
    lefts, widths, strip_top, strip_bottom = xs[:-1], xs[1:] - xs[:-1], top.max(), bottom.min()
    if strip_top < strip_bottom == bottom.max():
        painter.fillRect(QRectF(xs[0], strip_top, xs[-1] - xs[0], strip_bottom - strip_top), colour)
        bottom = strip_top
    heights = bottom - top
    shown = heights > 0
    fill_rects(painter, colour, lefts[shown], top[shown], widths[shown], heights[shown])
