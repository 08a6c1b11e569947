"""One owner's segments, blocks and holes at the cursor, wrapped over rows at one scale."""

from collections.abc import Callable

from inspector.analysis.plot_data.address_map import AddressMap, address_map
from inspector.trace.trace import Trace

from ..common.widgets import column, label
from ..plots.address_map import MapPlot
from ..state.document import Document
from .panel import Panel


class AddressMapPanel(Panel[AddressMap]):
    empty_text = "An owner's segments, blocks and holes at the cursor appear here."

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.cursor_changed, document.selection_changed)
        self.summary = label(role="muted", wraps=True)
        self.plot = MapPlot(document)
        self.set_content(column(column(self.summary, margin=8), (self.plot, 1)))

    def plan(self, trace: Trace) -> Callable[[], AddressMap]:
        owner, position = self.document.shown_owner, self.document.position
        return lambda: address_map(trace, owner, position) if trace.owners else self.plot.map

    def present(self, trace: Trace, value: AddressMap) -> str | None:
        self.summary.setText(value.summary)
        self.plot.show_map(value)
        if trace.owners and value.segments:
            return None
        return "The owner holds no memory at the cursor. Click in the graph, or press Peak."
