"""Each allocation as a band: as long as its life, as thick as its size, coloured by its site."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.plot_data.bands import Bands, bands
from inspector.trace.trace import Trace

from ..common import theme
from ..common.widgets import column
from ..plots.bands import BandPlot, coloured
from ..state.document import Document
from .panel import NO_ALLOCATIONS, Panel

Picture = tuple[Bands, NDArray[np.uint8]]


class LifetimesPanel(Panel[Picture]):
    empty_text = "Each allocation appears here as a band, by its time and size."
    live_interval_ms = 150
    rest_ms = 40  # a new picture in each frame of a pan would slow the pan down

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.view_changed, document.selection_changed)
        self.plot = BandPlot(document)
        self.plot.resized.connect(self.refresh)
        self.set_content(column(self.plot))

    def plan(self, trace: Trace) -> Callable[[], Picture]:
        space, view, plot = self.document.space, self.document.view, self.plot
        size = len(plot.columns()) - 1, max(1, round(plot.area.height() * plot.devicePixelRatioF()))
        fit, colours, selected = plot.size_rule(), theme.current(), self.document.allocation

        def work() -> Picture:
            found = bands(trace, space, *view, *size, fit)
            return found, coloured(found, colours, selected)

        return work

    def present(self, trace: Trace, value: Picture) -> str | None:
        self.plot.show_bands(*value)
        return None if len(trace.born) else NO_ALLOCATIONS
