"""pyqtgraph's view box, cursor and range, with the gestures of a graph over time."""

from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal

Held = Qt.KeyboardModifier


class TimeViewBox(pg.ViewBox):
    """A drag pans. With Shift or the right button it selects a range, and with Ctrl a box."""

    range_dragged = Signal(float, float)
    box_dragged = Signal(QRectF)

    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self.prefers_box = False  # a plain drag zooms to a box
        self._selects_range = False

    def claims(self, modifiers: Held) -> bool:
        """Whether a drag is the view's even where it starts on the cursor or the range."""
        return self.prefers_box or bool(modifiers & (Held.ShiftModifier | Held.ControlModifier))

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if event.isStart():
            is_right = event.button() == Qt.MouseButton.RightButton
            is_left = event.button() == Qt.MouseButton.LeftButton
            self._selects_range = is_right or bool(event.modifiers() & Held.ShiftModifier)
            is_box = is_left and self.claims(event.modifiers())
            self.setMouseMode(self.RectMode if is_box else self.PanMode)
        if self._selects_range:
            event.accept()
            ends = event.buttonDownScenePos(event.button()), event.scenePos()
            self.range_dragged.emit(*sorted(self.mapSceneToView(end).x() for end in ends))
        else:
            super().mouseDragEvent(event, axis)

    def showAxRect(self, box: QRectF, **_: Any) -> None:
        self.box_dragged.emit(box.normalized())

    def wheelEvent(self, event: Any, axis: int | None = None) -> None:
        if event.orientation() == Qt.Orientation.Horizontal:
            self.translateBy(x=-event.delta() / 1200 * self.viewRect().width())
            self.sigRangeChangedManually.emit([True, False])
            event.accept()
        else:
            super().wheelEvent(event, axis)


class _Yielding:
    """For items that can be dragged: they leave to the view the drags that it claims."""

    def _yields(self: Any, event: Any) -> bool:
        return bool(self.getViewBox().claims(event.modifiers()))

    def hoverEvent(self: Any, event: Any) -> None:
        if not event.isExit() and self._yields(event):
            self.setMouseHover(False)
        else:
            super().hoverEvent(event)  # type: ignore[misc]

    def mouseDragEvent(self: Any, event: Any) -> None:
        if not (event.isStart() and self._yields(event)):
            super().mouseDragEvent(event)  # type: ignore[misc]


class UprightLine(pg.InfiniteLine):
    def pixelVectors(self, direction: Any = None) -> tuple[QPointF, QPointF]:
        """A pixel along the line and one across it. pyqtgraph's general way is slow."""
        box = self.getViewBox()
        (left, right), (low, high) = box.viewRange()
        size = box.size().expandedTo(QSizeF(1, 1))
        return QPointF((high - low) / size.height(), 0), QPointF(0, (right - left) / size.width())


class CursorLine(_Yielding, UprightLine):
    def __init__(self) -> None:
        super().__init__(movable=True)
        self.setCursor(Qt.CursorShape.SplitHCursor)


class RangeRegion(_Yielding, pg.LinearRegionItem):
    def __init__(self) -> None:
        super().__init__()
        for edge in self.lines:
            edge.setCursor(Qt.CursorShape.SplitHCursor)

    def _yields(self, event: Any) -> bool:
        """A range that fills the view would leave nowhere to start a pan."""
        (first, last), (low, high) = self.getRegion(), self.getViewBox().viewRange()[0]
        return min(last, high) - max(first, low) > 0.9 * (high - low) or super()._yields(event)
