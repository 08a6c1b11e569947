"""Two runs overlaid, or two moments of one, with a table of their differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QSplitter, QTreeWidgetItem

from inspector.analysis.compare import compare, compare_moments, row_texts
from inspector.analysis.moments import snapshot_position
from inspector.analysis.plot_data.envelope import column_edges, envelope
from inspector.analysis.tables import Column, numeric
from inspector.analysis.totals import main_space
from inspector.trace.info import OwnerSnapshot
from inspector.trace.trace import Trace
from inspector.units import format_bytes, format_time

from ..common import theme
from ..common.widgets import RIGHT, Table, column, combo, label, row, set_choices, tip
from ..plots.canvas import Canvas
from ..plots.drawing import byte_ticks, fill_band, write
from ..state.workspace import Entry, Workspace
from .panel import Panel

MOMENTS = "Two moments: the selected range"
_SECTIONS = {
    "workload": "What differs",
    "totals": "Totals",
    "sites": "At the peak",
    "phases": "Peak by phase",
}
_MOST_ROWS = 100


@dataclass(frozen=True)
class Comparison:
    headers: list[str]
    sections: list[tuple[list[str], list[list[str]]]]  # a heading row, and the rows under it
    runs: list[tuple[str, Trace]]
    moments: tuple[int, ...] = ()


class Overlay(Canvas):
    def __init__(self) -> None:
        super().__init__("Overlay")
        self.comparison = Comparison([], [], [])

    def draw(self, painter: QPainter) -> None:
        colours, runs = theme.current(), self.comparison.runs
        left = self.fontMetrics().horizontalAdvance("1000 MiB") + 10
        plot = QRectF(
            self.rect().adjusted(left, 2 * self.line_height + 8, -10, -self.line_height - 2)
        )
        if not runs or plot.width() < 10 or plot.height() < 10:
            return
        x = np.linspace(plot.left(), plot.right(), int(plot.width()) + 1)
        span = max(max(trace.end_time - trace.start_time for _, trace in runs), 1)
        curves = [
            envelope(
                t, main_space(t), column_edges(t, t.start_time, t.start_time + span, len(x) - 1)
            )
            for _, t in runs
        ]
        top = (
            max(
                *(int(c.reserved[1].max()) for c in curves),
                *(int(c.live[1].max()) for c in curves),
                1024,
            )
            * 1.05
        )
        scale = plot.height() / top
        for size, text in byte_ticks(top, int(plot.height() / (1.9 * self.line_height))):
            y = plot.bottom() - size * scale
            painter.fillRect(QRectF(plot.left(), y, plot.width(), 1), colours.grid)
            write(
                painter,
                QRectF(0, y - self.line_height / 2, left - 6, self.line_height),
                text,
                colours.muted,
                RIGHT,
            )
        pens = (colours.category(3), colours.live)[-len(runs) :]
        for at, ((name, trace), curve, colour) in enumerate(zip(runs, curves, pens, strict=True)):
            fill_band(
                painter,
                x,
                plot.bottom() - curve.live[1] * scale,
                plot.bottom(),
                theme.translucent(colour, 90),
            )
            low, high = (plot.bottom() - edge * scale for edge in curve.reserved)
            fill_band(painter, x, high - 1, low + 1, colour)
            box = QRectF(22, 4 + at * self.line_height, self.width() - 30, self.line_height)
            painter.fillRect(QRectF(8, box.center().y() - 5, 10, 10), colour)
            write(painter, box, f"{name} ({trace.evidence})", colours.text)
        for name, position in zip("AB", self.comparison.moments, strict=False):
            trace = runs[0][1]
            at_x = plot.left() + (trace.time_at(position) - trace.start_time) / span * plot.width()
            painter.fillRect(QRectF(at_x, plot.top(), 1, plot.height()), colours.text)
            write(
                painter,
                QRectF(at_x - 4, plot.top() - self.line_height, 20, self.line_height),
                name,
                colours.text,
            )
        foot = QRectF(8, plot.bottom() + 1, plot.right() - 8, self.line_height)
        write(
            painter,
            foot,
            f"Fill: live. Line: reserved. {format_time(span)}",
            colours.muted,
            RIGHT,
        )


def _short(text: str) -> str:
    """The end of a path or of a mode's name is the part that tells it from another."""
    text = text.replace("Session_", "")
    return text if len(text) <= 18 else f"…{text[-17:]}"


def _of_runs(a: tuple[str, Trace], b: tuple[str, Trace]) -> Comparison:
    data = compare(a[1], b[1])
    sections = [
        ([title], [row_texts(entry) for entry in data[key][:_MOST_ROWS]])
        for key, title in _SECTIONS.items()
        if data[key]
    ]
    return Comparison(
        ["", "A", "B", "Change"], sections, [(f"A: {a[0]}", a[1]), (f"B: {b[0]}", b[1])]
    )


def _of_moments(run: tuple[str, Trace], positions: tuple[int, int], space: str) -> Comparison:
    data = compare_moments(run[1], *positions, space)

    def texts(name: str, part: dict[str, int]) -> list[str]:
        return [name, format_bytes(part["bytes"]), f"{part['count']:,}", ""]

    sections = [
        (
            texts(key.title(), data[key]),
            [texts(s["site"], s) for s in data[key]["sites"][:_MOST_ROWS]],
        )
        for key in ("new", "freed", "kept")
    ]
    return Comparison(["From A to B", "Bytes", "Blocks", ""], sections, [run], positions)


class ComparePanel(Panel[Comparison | None]):
    empty_text = "Two runs, or two moments of one, are compared here."
    live_interval_ms = 1000

    def __init__(self, workspace: Workspace) -> None:
        document = workspace.document
        super().__init__(document, document.selection_changed)
        self._workspace = workspace
        self._others: list[Entry] = []
        self._moments: tuple[int, int] | None = None  # exact, where they came from snapshots
        self.baseline = combo("Compare with")
        self.baseline.setMaximumWidth(20 * self.fontMetrics().height())
        self.baseline.currentIndexChanged.connect(self.refresh)
        self.hint = label(role="muted")
        self.overlay, self.table = Overlay(), Table("Differences", [Column(), *numeric("", "", "")])
        self.table.setRootIsDecorated(True)
        self.table.setIndentation(12)
        self.table.header().setMaximumSectionSize(400)
        halves = QSplitter()
        halves.addWidget(self.overlay)
        halves.addWidget(self.table)
        halves.setSizes([360, 640])
        controls = row(label("Compare with"), self.baseline, self.hint, None, margin=8)
        self.set_content(column(controls, (halves, 1)))
        workspace.changed.connect(self._list_runs)
        self._list_runs()

    def _list_runs(self) -> None:
        current = self._workspace.current
        others = [e for e in reversed(self._workspace.entries) if e is not current and e.trace]
        if others != self._others or not self.baseline.count():
            self._others = others
            set_choices(self.baseline, [*(entry.title for entry in others), MOMENTS], 0)
            self.refresh()

    def compare_snapshots(self, *taken: OwnerSnapshot) -> None:
        if trace := self.document.trace:
            first, second = (snapshot_position(trace, snapshot) for snapshot in taken)
            self._moments = min(first, second), min(max(first, second), trace.event_count)
            self.baseline.setCurrentText(MOMENTS)
            self.document.select_range(
                (trace.time_at(self._moments[0]), trace.time_at(self._moments[1]))
            )

    def plan(self, trace: Trace) -> Callable[[], Comparison | None]:
        document, current, chosen = (
            self.document,
            self._workspace.current,
            self.baseline.currentIndex(),
        )
        this, space = (current.title if current else "", trace), document.space
        if 0 <= chosen < len(self._others) and (other := self._others[chosen].trace):
            that = self._others[chosen].title, other
            return lambda: _of_runs(that, this)
        positions, exact = document.range_positions, self._moments
        if (
            exact
            and exact[1] <= trace.event_count
            and tuple(map(trace.time_at, exact)) == document.time_range
        ):
            positions = exact
        return lambda: positions and _of_moments(this, positions, space)

    def present(self, trace: Trace, value: Comparison | None) -> str | None:
        how = "Shift+drag in the graph, or select two snapshots, to compare two moments."
        self.hint.setText("" if value else "Shift+drag in the graph.")
        self.overlay.comparison = shown = value or Comparison([""] * 4, [], [])
        self.overlay.update()
        self.table.clear()
        self.table.setHeaderLabels(shown.headers)
        for heading, rows in shown.sections:
            section = self.table.fill(QTreeWidgetItem(self.table), heading)
            font = section.font(0)
            font.setBold(True)
            section.setFont(0, font)
            for cells in rows:
                item = self.table.fill(
                    QTreeWidgetItem(section), [cells[0], *map(_short, cells[1:])]
                )
                for at, cell in enumerate(cells):
                    item.setToolTip(at, tip(cell))
        self.table.expandAll()
        return None if value or self._others else f"Run again to compare with this run.\n{how}"
