"""The owner, and under it whatever uses it. A line between the two is a lease."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from inspector.runtimes.bench_page import Node

from ...common import theme
from ...common.widgets import LEFT, RIGHT

_ROWS = 5
_MARGIN = 8
_INTRODUCTION = (
    "An owner is one allocator. Whatever uses it holds a lease, and the owner is released only "
    "when its last lease has ended.\nHere the owner is real, and a script plays its users."
)


def _fitting(nodes: list[Node]) -> list[Node]:
    if len(nodes) <= _ROWS:
        return nodes
    return [*nodes[: _ROWS - 1], Node(f"{len(nodes) - _ROWS + 1} more", "", has_lease=True)]


class Diagram(QWidget):
    """Each box has a row of its own, so that no two labels can meet at any size of type."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Owner and leases")
        self.nodes: list[Node] = []
        self._fit()

    def show_nodes(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        parts = (f"{n.name}: {n.detail}{', holds a lease' * n.has_lease}" for n in nodes)
        self.setAccessibleDescription("; ".join(parts) or _INTRODUCTION)
        self.update()

    @property
    def _pitch(self) -> int:
        return round(1.5 * self.fontMetrics().height())

    def _fit(self) -> None:
        self.setFixedHeight(_ROWS * self._pitch + _MARGIN)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.FontChange:
            self._fit()

    def box(self, row: int) -> QRectF:
        indent = self.fontMetrics().horizontalAdvance("lease") + 2 * _MARGIN + 4 if row else 0
        left, top = _MARGIN + indent, _MARGIN / 2 + row * self._pitch + 1.5
        return QRectF(left, top, self.width() - left - _MARGIN, self._pitch - 3)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.current()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colours.surface)
            if not self.nodes:
                painter.setPen(colours.text)
                area = self.rect().adjusted(_MARGIN, 0, -_MARGIN, 0)
                painter.drawText(area, LEFT | Qt.TextFlag.TextWordWrap, _INTRODUCTION)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for row, node in enumerate(_fitting(self.nodes)):
                if node.has_lease:
                    self._draw_lease(painter, self.box(row))
                self._draw_node(painter, self.box(row), node, is_owner=row == 0)

    def _draw_lease(self, painter: QPainter, box: QRectF) -> None:
        x, y = 1.5 * _MARGIN, box.bottom() - 1
        painter.setPen(QPen(theme.current().accent, 1.5))
        corners = QPointF(x, self.box(0).bottom()), QPointF(x, y), QPointF(box.left() + 3, y)
        painter.drawPolyline(corners)
        painter.drawText(QRectF(x + 6, box.top(), box.left() - x, box.height() - 2), LEFT, "lease")

    def _draw_node(self, painter: QPainter, box: QRectF, node: Node, is_owner: bool) -> None:
        colours, metrics = theme.current(), self.fontMetrics()
        is_held = node.has_lease or (is_owner and not node.is_gone)
        colour = colours.reserved if node.is_waiting else colours.accent
        colour = colour if is_held else colours.muted
        style = Qt.PenStyle.DashLine if node.is_gone else Qt.PenStyle.SolidLine
        painter.setPen(QPen(colour, 1, style))
        painter.setBrush(theme.mix(colour, 0 if node.is_gone else 0.16))
        painter.drawRoundedRect(box, 4, 4)
        inside = box.adjusted(6, 0, -6, 0)
        painter.setPen(colours.muted if node.is_gone else colours.text)
        painter.drawText(inside, LEFT, node.name)
        room = int(inside.width()) - metrics.horizontalAdvance(f"{node.name}  ")
        detail = metrics.elidedText(node.detail, Qt.TextElideMode.ElideRight, room)
        painter.drawText(inside, RIGHT, detail)
