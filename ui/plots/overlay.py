"""Two runs in one graph, with like phases at the same place."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter

from inspector.analysis.plot_data.alignment import Alignment
from inspector.analysis.plot_data.envelope import Envelope
from inspector.units import format_bytes

from ..common import theme
from .axes import Ticks, byte_ticks
from .drawing import write_over
from .filling import fill_band
from .item_plot import ItemPlot
from .legend import Entry

_FILL = 0.6
_MOST_LANES = 400  # beyond this, phases are too narrow to point at


def _colours() -> tuple[QColor, QColor]:
    return theme.current().category(5), theme.current().live


def _shared_colour() -> QColor:
    return theme.mix(theme.current().untracked, 0.4)


class Overlay(ItemPlot):
    """Its items are the numbers of the alignment's slots."""

    widest_x_label = "release"
    lines_above = 0.5

    def __init__(self) -> None:
        super().__init__("Both runs by phase", left=byte_ticks, bottom=self._phase_ticks)
        self.alignment = Alignment([], [])
        self.titles: Sequence[str] = ()
        self.shows_usage = False  # RSS, in place of live and reserved bytes
        self._slots: list[int] = []
        self._curves: list[Envelope] = []
        self.axes["left"].setGrid(255)
        self.setMinimumHeight(150)

    def show_runs(self, alignment: Alignment, titles: Sequence[str], shows_usage: bool) -> None:
        self.alignment, self.titles, self.shows_usage = alignment, titles, shows_usage
        self._slots = list(range(len(alignment.names)))
        self.allow_zoom(0, max(len(self._slots), 1), narrowest=0.01)
        self.axes["bottom"].redraw()
        self.refresh()

    def _in_view(self, low: float, high: float) -> list[int]:
        return self._slots[max(0, int(low)) : math.ceil(high)]

    def _phase_ticks(self, low: float, high: float, most: int) -> Ticks:
        slots = self._in_view(low, high)
        named = slots[:: max(1, math.ceil(len(slots) / most))]
        room = int(self.area.width() / max(len(named), 1))
        return [
            (
                (max(slot, low) + min(slot + 1, high)) / 2,
                self.shortened(self.alignment.names[slot], room),
            )
            for slot in named
        ]

    def legend_entries(self) -> Sequence[Entry]:
        runs = [
            Entry(title, theme.mix(colour, _FILL))
            for title, colour in zip(self.titles, _colours(), strict=False)
        ]
        return [*runs, Entry("Both", _shared_colour())]

    def prepare(self) -> None:
        (low, high), area = self.view_box.viewRange()[0], self.area
        count = len(self.columns()) - 1
        self._curves = [run.in_columns(low, high, count) for run in self.alignment.traces]
        if self.shows_usage:
            nothing = np.zeros(count, np.int64), np.zeros(count, np.int64)
            bands = (curve.usage or nothing for curve in self._curves)
            self._curves = [Envelope(band, band, None) for band in bands]
        tops = (int(band[1].max()) for c in self._curves for band in (c.live, c.reserved))
        self.show_y(0, max([1024, *tops]) * 1.08)
        slots, width = self._in_view(low, high), area.width() / (high - low)
        self.boxes = [
            (QRectF(area.left() + (n - low) * width, area.top(), width, area.height()) & area, n)
            for n in (slots if len(slots) <= _MOST_LANES else ())
        ]

    def draw(self, painter: QPainter) -> None:
        x, shade = self.columns(), theme.mix(theme.current().raised, 0.4)
        for lane, slot in self.boxes:
            if slot % 2 and lane.width() > 4:
                painter.fillRect(lane, shade)
        tops = [self.y_of(curve.live[1]) for curve in self._curves]
        for top, colour in zip(tops, _colours(), strict=False):
            fill_band(painter, x, top, self.area.bottom(), theme.mix(colour, _FILL))
        if tops:
            fill_band(painter, x, np.max(tops, axis=0), self.area.bottom(), _shared_colour())
        # The first line is thicker, so that it shows from under the second where they agree.
        for curve, colour, reach in zip(self._curves, _colours(), (2, 1), strict=False):
            low, high = map(self.y_of, curve.reserved)
            fill_band(painter, x, high - reach, low + reach, colour)

    def annotate(self, painter: QPainter) -> None:
        super().annotate(painter)
        if self._curves and not self.shows_usage:
            corner = self.area.topLeft() + QPointF(4, 2)
            write_over(painter, corner, "Fill: live. Line: reserved.", theme.current().muted)

    def describe(self, item: int) -> str:
        lines = [self.alignment.names[item]]
        sides = [run.peaks(item) for run in self.alignment.traces]
        for at, name in enumerate(("Peak live", "Peak reserved", "Peak RSS")):
            sizes = [None if peaks is None else peaks[at] for peaks in sides]
            if any(sizes):
                texts = ("–" if size is None else format_bytes(size) for size in sizes)
                lines.append(f"{name}, A → B\t{' → '.join(texts)}")
        return "\n".join(lines)
