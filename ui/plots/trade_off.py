"""A sweep's settings as points of memory against latency. Lower and further left is better."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF

from inspector.experiments.sweep import Result
from inspector.units import format_bytes

from ..common import theme
from .axes import Ticks, byte_ticks
from .item_plot import ItemPlot
from .legend import Entry

_LEAST_MS = 0.001


def _place(result: Result) -> float:
    """On a log scale, because one slow setting would crowd the rest into a corner."""
    return math.log10(max(result.figures[2], _LEAST_MS))


def _latency_ticks(low: float, high: float, most: int) -> Ticks:
    evenly = (10 ** (low + (high - low) * (at + 0.5) / most) for at in range(most))
    return [(math.log10(ms), f"{ms:g} ms") for ms in {float(f"{ms:.2g}") for ms in evenly}]


class TradeOff(ItemPlot):
    widest_x_label = "0.0000 ms"

    def __init__(self, pick: Callable[[Result], object]) -> None:
        super().__init__("Memory against latency", pick, byte_ticks, _latency_ticks)
        self.points: list[tuple[Result, bool]] = []  # and whether it is in the Pareto set
        self.chosen: Result | None = None
        self.figure = 0  # which of a result's figures is the memory
        self._scatter = pg.ScatterPlotItem(size=10, antialias=True)
        self.view_box.addItem(self._scatter, ignoreBounds=True)
        self.axes["left"].setGrid(255)

    def legend_entries(self) -> Sequence[Entry]:
        colours = theme.current()
        return (
            Entry("As given", colours.reserved),
            Entry("Changed", colours.live),
            Entry("○ Another is better"),
        )

    def _spot(self, result: Result, is_pareto: bool) -> dict[str, Any]:
        colours = theme.current()
        colour = colours.live if result.changes else colours.reserved
        return {
            "pos": (_place(result), result.figures[self.figure]),
            "pen": pg.mkPen(colours.text if result is self.chosen else colour, width=2),
            "brush": pg.mkBrush(colour if is_pareto else colours.surface),
        }

    def prepare(self) -> None:
        results = sorted((result for result, _ in self.points), key=_place)
        places = [*map(_place, results)] or [0]
        margin = 0.05 * max(1, places[-1] - places[0])
        self.allow_zoom(places[0] - margin, places[-1] + margin, narrowest=0.05)
        self.show_y(0, max([1024, *(result.figures[self.figure] for result in results)]) * 1.1)
        chosen_last = sorted(self.points, key=lambda point: point[0] is self.chosen)
        self._scatter.setData([self._spot(*point) for point in chosen_last])
        self.boxes = [
            (QRectF(self.x_of(_place(r)) - 8, self.y_of(r.figures[self.figure]) - 8, 16, 16), r)
            for r in results
        ]

    def describe(self, item: Result) -> str:
        reserved, rss, latency = item.figures
        return (
            f"{item.name}\nPeak reserved\t{format_bytes(reserved)}\n"
            f"Peak RSS\t{format_bytes(rss)}\nLatency\t{latency:.2f} ms"
        )
