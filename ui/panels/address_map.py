"""One owner's segments, blocks and holes at the cursor, wrapped over rows at one scale."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from inspector.analysis.plot_data.address_map import AddressMap, Piece, address_map
from inspector.trace.trace import Trace
from inspector.units import format_bytes

from ..common import theme
from ..common.widgets import column, label
from ..plots.canvas import Canvas
from ..plots.drawing import write
from ..state.document import Document
from .panel import Panel


class MapCanvas(Canvas):
    def __init__(self, document: Document) -> None:
        super().__init__("Address map", lambda piece: document.select_allocation(piece.allocation))
        self._document = document
        self.map = AddressMap("", [], [], None)

    @property
    def _rows(self) -> int:
        return max(1, min(8, (self.height() - self.line_height - 8) // (2 * self.line_height)))

    def _boxes(self, piece: Piece, total: int) -> Iterator[QRectF]:
        area, rows = QRectF(self.rect().adjusted(8, 6, -8, -self.line_height - 2)), self._rows
        pitch = area.height() / rows
        start, end = (rows * at / total for at in (piece.start, piece.start + piece.size))
        for number in range(int(start), min(rows, int(end) + 1)):
            left, right = (round(min(max(at - number, 0), 1) * area.width()) for at in (start, end))
            if right > left or number == int(start):
                top = round(area.top() + number * pitch)
                yield QRectF(area.left() + left, top, max(1, right - left), int(pitch) - 6)

    def draw(self, painter: QPainter) -> None:
        colours, total = theme.current(), max(self.map.size, 1)
        for segment in self.map.segments:
            for box in self._boxes(segment, total):
                painter.fillRect(box, colours.raised)
                self.boxes.append((box, segment))
        for block in self.map.blocks:
            is_chosen = block.allocation == self._document.allocation and not self.map.has_tensors
            colour = theme.mix(colours.named(block.name), 0.5)
            for box in self._boxes(block, total):
                painter.fillRect(box.adjusted(0, 0, -1 if box.width() > 3 else 0, 0), colour)
                if is_chosen:
                    painter.fillRect(box.adjusted(0, box.height() - 3, 0, 0), colours.text)
                self._label(painter, box.adjusted(5, 0, -5, 0), block)
                self.boxes.append((box, block))
        for segment in self.map.segments:
            for first in list(self._boxes(segment, total))[:1]:
                painter.fillRect(
                    QRectF(first.left() - 1, first.top() - 2, 1, first.height() + 4), colours.text
                )
        self._draw_key(painter)
        if hole := self.map.largest_hole:
            boxes = list(self._boxes(hole, total))
            painter.setPen(QPen(colours.warning, 1, Qt.PenStyle.DashLine))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRects([box.adjusted(0, 0, -1, -1) for box in boxes])
            self.boxes += [(box, hole) for box in boxes]
            widest = max(boxes, key=QRectF.width, default=QRectF()).adjusted(5, 0, -5, 0)
            write(painter, widest, f"largest hole, {format_bytes(hole.size)}", colours.warning)

    def _label(self, painter: QPainter, room: QRectF, block: Piece) -> None:
        """Its name, or its size where only a stub of the name would fit."""
        if room.width() > 2 * self.line_height:
            is_wide = room.width() > 14 * self.line_height
            fits = is_wide or self.fontMetrics().horizontalAdvance(block.name) <= room.width()
            text = block.name if fits else format_bytes(block.size)
            write(painter, room, text, theme.current().text)

    def _draw_key(self, painter: QPainter) -> None:
        colours, x, top = theme.current(), 8.0, self.height() - self.line_height - 3
        for text, colour, width in (
            ("in use, coloured by name", theme.mix(colours.category(0), 0.5), 10),
            ("no tensor seen" if self.map.has_tensors else "free", colours.raised, 10),
            ("a segment starts", colours.text, 2),
            (f"Each row is {format_bytes(self.map.size // self._rows)}.", colours.surface, 0),
        ):
            painter.fillRect(QRectF(x, top + self.line_height / 2 - 5, width, 10), colour)
            box = QRectF(
                x + width + 5, top, self.fontMetrics().horizontalAdvance(text), self.line_height
            )
            write(painter, box, text, colours.muted)
            x = box.right() + 16

    def describe(self, item: Piece) -> str:
        return f"{item.name}\n{format_bytes(item.size)}"


class AddressMapPanel(Panel[AddressMap]):
    empty_text = "An owner's segments, blocks and holes at the cursor appear here."

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.cursor_changed, document.selection_changed)
        self.summary = label(role="muted", wraps=True)
        self.canvas = MapCanvas(document)
        self.set_content(column(column(self.summary, margin=8), (self.canvas, 1)))

    def plan(self, trace: Trace) -> Callable[[], AddressMap]:
        owner, position = self.document.shown_owner, self.document.position
        return lambda: address_map(trace, owner, position) if trace.owners else self.canvas.map

    def present(self, trace: Trace, value: AddressMap) -> str | None:
        self.summary.setText(value.summary)
        self.canvas.map = value
        self.canvas.update()
        if trace.owners and value.segments:
            return None
        return "The owner holds no memory at the cursor. Click in the graph, or press Peak."
