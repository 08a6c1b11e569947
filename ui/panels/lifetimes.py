"""Each allocation as a band: as long as its life, as thick as its size, coloured by its site."""

from collections.abc import Callable

from inspector.analysis.plot_data.bands import Bands, bands
from inspector.trace.trace import Trace

from ..common.widgets import column
from ..plots.bands import BandPlot
from ..state.document import Document
from .panel import NO_ALLOCATIONS, Panel


class LifetimesPanel(Panel[Bands]):
    empty_text = "Each allocation appears here as a band, by its time and size."
    live_interval_ms = 150

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.view_changed)
        self.plot = BandPlot(document)
        self.plot.resized.connect(self.refresh)
        self.set_content(column(self.plot))

    def plan(self, trace: Trace) -> Callable[[], Bands]:
        space, view, plot = self.document.space, self.document.view, self.plot
        size = len(plot.columns()) - 1, max(1, round(plot.area.height() * plot.devicePixelRatioF()))
        fit = plot.size_rule()
        return lambda: bands(trace, space, *view, *size, fit)

    def present(self, trace: Trace, value: Bands) -> str | None:
        self.plot.show_bands(value)
        return None if len(trace.born) else NO_ALLOCATIONS
