"""A histogram of allocations' sizes."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QPainter

from inspector.analysis.plot_data.histogram import Bucket, histogram
from inspector.trace.trace import Trace
from inspector.units import format_bytes, plural

from ..common import theme
from ..common.widgets import column, combo, label, row
from ..plots.canvas import Canvas
from ..plots.drawing import round_size, write
from ..state.document import Document
from .panel import Panel
from .scope import Scope


class Bars(Canvas):
    def __init__(self, pick: Callable[[Bucket], object]) -> None:
        super().__init__("Sizes", pick)
        self.buckets: list[Bucket] = []
        self.shows_bytes = False

    def draw(self, painter: QPainter) -> None:
        colours, centre = theme.current(), Qt.AlignmentFlag.AlignCenter
        area = QRectF(self.rect().adjusted(34, self.line_height + 4, -34, -self.line_height - 5))
        values = [bucket.bytes if self.shows_bytes else bucket.count for bucket in self.buckets]
        pitch = min(area.width() / max(len(values), 1), 110)
        label_width = self.fontMetrics().horizontalAdvance("512 MiB") + 8
        stride = int(label_width // pitch) + 1
        for at, (bucket, value) in enumerate(zip(self.buckets, values, strict=True)):
            lane = QRectF(area.left() + at * pitch, area.top(), pitch, area.height())
            height = max(value / max(values) * area.height(), 1) if value else 0
            bar = QRectF(lane.left() + 1, lane.bottom() - height, pitch - 2, height)
            painter.fillRect(bar, theme.mix(colours.live, 0.7))
            self.boxes.append((lane, bucket))
            text = format_bytes(value) if self.shows_bytes else f"{value:,}"
            if value and self.fontMetrics().horizontalAdvance(text) <= pitch:
                write(
                    painter,
                    QRectF(lane.left(), bar.top() - self.line_height, pitch, self.line_height),
                    text,
                    colours.text,
                    centre,
                )
            if at % stride == 0:
                painter.fillRect(QRectF(lane.left(), lane.bottom(), 1, 4), colours.border)
                box = QRectF(
                    lane.left() - label_width / 2, lane.bottom() + 3, label_width, self.line_height
                )
                write(painter, box, round_size(bucket.least), colours.muted, centre)
        painter.fillRect(QRectF(area.left(), area.bottom(), area.width(), 1), colours.border)

    def describe(self, item: Bucket) -> str:
        return (
            f"From {round_size(item.least)} to under {round_size(2 * item.least)}\n"
            f"{plural(item.count, 'allocation')}, {format_bytes(item.bytes)}\nClick to list them."
        )


class SizesPanel(Panel[list[Bucket]]):
    empty_text = "A histogram of the allocations' sizes appears here."
    listing_asked = Signal(str)  # a filter

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.scope = Scope(document, self.refresh)
        self.measure = combo("Measure", ("Count", "Bytes"))
        self.measure.currentIndexChanged.connect(self.refresh)
        self.total = label(role="muted")
        self.bars = Bars(lambda b: self.listing_asked.emit(f">{b.least - 1} <{2 * b.least}"))
        self.set_content(
            column(row(self.scope, self.measure, self.total, None, margin=8), (self.bars, 1))
        )

    def plan(self, trace: Trace) -> Callable[[], list[Bucket]]:
        ids = self.scope.plan(trace)
        return lambda: histogram(trace, ids())

    def present(self, trace: Trace, value: list[Bucket]) -> str | None:
        self.bars.buckets, self.bars.shows_bytes = value, self.measure.currentText() == "Bytes"
        self.bars.update()
        count, size = sum(b.count for b in value), sum(b.bytes for b in value)
        self.total.setText(f"{plural(count, 'allocation')}, {format_bytes(size)}")
        return None if len(trace.born) else "Nothing has been allocated yet."
