"""A histogram of allocations' sizes."""

from collections.abc import Callable

from PySide6.QtCore import Signal

from inspector.analysis.plot_data.histogram import Bucket, histogram
from inspector.trace.trace import Trace
from inspector.units import format_bytes, plural

from ..common.widgets import column, combo, label, row
from ..plots.histogram import Bars
from ..state.document import Document
from .panel import NO_ALLOCATIONS, Panel
from .scope import Scope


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
        self.bars.show_buckets(value, shows_bytes=self.measure.currentText() == "Bytes")
        count, size = sum(b.count for b in value), sum(b.bytes for b in value)
        self.total.setText(f"{plural(count, 'allocation')}, {format_bytes(size)}")
        return None if len(trace.born) else NO_ALLOCATIONS
