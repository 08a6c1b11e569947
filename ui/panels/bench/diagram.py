"""The owner, its borrowers and the leases between them, as they are now."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from inspector.runtimes.bench_page import Node

from ...common import theme
from ...plots.canvas import Canvas
from ...plots.drawing import write

_MOST_BORROWERS = 4


class Diagram(Canvas):
    def __init__(self) -> None:
        super().__init__("Owner and leases")
        self.nodes: list[Node] = []
        self.setFixedHeight(6 * self.line_height + 8)

    def show_nodes(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.setAccessibleDescription("; ".join(map(self.describe, nodes)))
        self.update()

    def describe(self, item: Node) -> str:
        return f"{item.name}: {item.detail}{', holds a lease' if item.has_lease else ''}"

    def draw(self, painter: QPainter) -> None:
        colours, line, centre = theme.current(), self.line_height, Qt.AlignmentFlag.AlignCenter
        if not self.nodes:
            write(
                painter,
                QRectF(self.rect()),
                "No owner yet.",
                colours.muted,
                centre,
            )
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        owner, *borrowers = self.nodes
        if len(borrowers) > _MOST_BORROWERS:
            rest = Node(f"{len(borrowers) - _MOST_BORROWERS + 1} more", "", True)
            borrowers[_MOST_BORROWERS - 1 :] = [rest]
        top = QRectF(self.width() / 2 - 5 * line, 6, 10 * line, 2 * line + 2)
        pitch = min((self.width() - 8) / max(len(borrowers), 1), 6 * line)
        left = (self.width() - pitch * len(borrowers)) / 2
        for at, node in enumerate(borrowers):
            box = QRectF(
                left + at * pitch + 2, self.height() - 2 * line - 8, pitch - 4, 2 * line + 2
            )
            if node.has_lease:
                painter.setPen(QPen(colours.accent, 2))
                start = QPointF((box.center().x() + top.center().x()) / 2, top.bottom())
                painter.drawLine(start, QPointF(box.center().x(), box.top()))
            self._draw_node(painter, box, node)
        if any(node.has_lease for node in borrowers):
            write(painter, QRectF(6, top.bottom() + 6, 4 * line, line), "leases", colours.accent)
        self._draw_node(painter, top, owner)

    def _draw_node(self, painter: QPainter, box: QRectF, node: Node) -> None:
        colours, centre = theme.current(), Qt.AlignmentFlag.AlignCenter
        colour = colours.accent if node.has_lease else colours.muted
        colour = colours.reserved if node.detail.startswith("disposed") else colour
        style = Qt.PenStyle.DashLine if node.is_gone else Qt.PenStyle.SolidLine
        painter.setPen(QPen(colour, 1, style))
        painter.setBrush(theme.mix(colour, 0 if node.is_gone else 0.16))
        painter.drawRoundedRect(box, 5, 5)
        half = QRectF(box.left() + 1, box.top() + 1, box.width() - 2, box.height() / 2)
        write(painter, half, node.name, colours.muted if node.is_gone else colours.text, centre)
        write(painter, half.translated(0, half.height() - 2), node.detail, colours.muted, centre)
        self.boxes.append((box, node))
