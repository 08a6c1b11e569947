"""The base of pictures that have no time axis: boxes that can be hovered and clicked."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from ..common import theme
from ..common.widgets import tip


class Canvas(QWidget):
    def __init__(self, name: str, pick: Callable[[Any], object] = lambda _: None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(80, 50)
        self._pick = pick
        self.boxes: list[tuple[QRectF, Any]] = []  # as last painted; later ones lie on top

    @property
    def line_height(self) -> int:
        return self.fontMetrics().height() + 2

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError

    def describe(self, item: Any) -> str:
        return ""

    def item_at(self, point: QPointF) -> Any:
        return next((item for box, item in reversed(self.boxes) if box.contains(point)), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.current().surface)
            self.boxes = []
            self.draw(painter)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (item := self.item_at(event.position())) is not None:
            self._pick(item)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            item = self.item_at(QPointF(event.pos()))
            QToolTip.showText(
                event.globalPos(), tip("" if item is None else self.describe(item)), self
            )
            return True
        return super().event(event)
