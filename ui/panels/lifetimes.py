"""Each allocation as a band: as long as its life, as thick as its size, coloured by its site."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QImage, QPainter, QResizeEvent

from inspector.analysis.listing import describe_allocation
from inspector.analysis.plot_data.bands import Bands, bands
from inspector.trace.trace import Trace

from ..common import theme
from ..common.widgets import RIGHT, column
from ..plots.drawing import write
from ..plots.timeline import Timeline
from ..state.document import Document
from .panel import Panel


class BandPlot(Timeline):
    top_lines, bottom_lines = 1.3, 1.4

    def __init__(self, document: Document, resized: Callable[[], None]) -> None:
        super().__init__(document, "Lifetimes")
        self._resized = resized
        self.bands: Bands | None = None
        self._image = QImage()
        document.selection_changed.connect(self._colour)

    def show_bands(self, value: Bands) -> None:
        self.bands = value
        self._colour()

    def _colour(self) -> None:
        if self.bands is None:
            return
        colours, ids = theme.current(), self.bands.ids
        # Two shades, so that neighbours from one site can be told apart.
        shades = np.array(
            [[theme.mix(c, share).rgb() for c in colours.series] for share in (0.55, 0.8)]
        )
        palette = shades[ids % 2, [colours.number_of(site) for site in self.bands.sites]]
        palette[ids == self.document.allocation] = colours.text.rgb()
        rest = theme.mix(colours.untracked, 0.35).rgb(), colours.surface.rgb()
        pixels = np.append(palette, rest).astype(np.uint32)[self.bands.grid]
        height, width = pixels.shape
        self._image = QImage(pixels.tobytes(), width, height, QImage.Format.Format_RGB32).copy()
        self.update()

    def _frame(self, shown: Bands) -> QRectF:
        """Until the picture for a new view is ready, the last one is moved to its place."""
        (start, end), plot = self.document.view, self.plot
        scale = plot.width() / (end - start)
        left = plot.left() + (shown.start - start) * scale
        return QRectF(left, plot.top(), (shown.end - shown.start) * scale, plot.height())

    def draw(self, painter: QPainter, trace: Trace) -> None:
        if self.bands is None:
            return
        plot = self.plot
        painter.setClipRect(plot)
        if self._frame(self.bands).width() < 1e6:
            painter.drawImage(self._frame(self.bands), self._image)
        painter.setClipping(False)
        self.draw_byte_axis(painter, self.bands.top)
        self.draw_time_axis(painter, trace)
        text = "A band is an allocation, coloured by its site. Grey is too brief or small"
        text += f" ({self.bands.left_out:,} or more): zoom in." if self.bands.left_out else "."
        write(
            painter,
            QRectF(0, 2, plot.right(), self.line_height),
            text,
            theme.current().muted,
            RIGHT,
        )

    def allocation_at(self, point: QPointF) -> int | None:
        if self.bands is None or not (frame := self._frame(self.bands)).contains(point):
            return None
        height, width = self.bands.grid.shape
        y = min(int((point.y() - frame.top()) / frame.height() * height), height - 1)
        band = self.bands.grid[
            y, min(int((point.x() - frame.left()) / frame.width() * width), width - 1)
        ]
        return int(self.bands.ids[band]) if band < len(self.bands.ids) else None

    def describe(self, point: QPointF, trace: Trace) -> str:
        found = self.allocation_at(point)
        return (
            "" if found is None or found >= len(trace.born) else describe_allocation(trace, found)
        )

    def clicked(self, point: QPointF, trace: Trace) -> None:
        super().clicked(point, trace)
        self.document.select_allocation(self.allocation_at(point))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._resized()


class LifetimesPanel(Panel[Bands]):
    empty_text = "Each allocation appears here as a band, by its time and size."
    live_interval_ms = 150

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.view_changed)
        self.plot = BandPlot(document, self.refresh)
        self.set_content(column(self.plot))

    def plan(self, trace: Trace) -> Callable[[], Bands]:
        space, view, plot = self.document.space, self.document.view, self.plot
        size = len(plot.columns()) - 1, max(1, round(plot.plot.height() * plot.devicePixelRatioF()))
        return lambda: bands(trace, space, *view, *size)

    def present(self, trace: Trace, value: Bands) -> str | None:
        self.plot.show_bands(value)
        return None if len(trace.born) else "Nothing has been allocated yet."
