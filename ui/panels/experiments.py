"""A sweep's or a fault run's results, as they come in."""

import math
from collections.abc import Callable, Sequence

from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QGuiApplication, QPainter, QPen
from PySide6.QtWidgets import QPlainTextEdit, QSplitter, QWidget

from inspector.experiments import faults, sweep
from inspector.experiments.faults import Fault, Faults
from inspector.experiments.sweep import Result, Sweep
from inspector.trace.trace_set import TraceSet
from inspector.units import format_bytes

from ..common import theme
from ..common.widgets import RIGHT, Table, button, column, combo, holding, label, row
from ..plots.canvas import Canvas
from ..plots.drawing import byte_ticks, write
from ..state.background import BackgroundTask
from ..state.workspace import Entry, Workspace

_LEAST_MS = 0.001


class TradeOff(Canvas):
    """Memory against latency: lower and further left is better."""

    def __init__(self, pick: Callable[[Result], object]) -> None:
        super().__init__("Memory against latency", pick)
        self.points: list[tuple[Result, bool]] = []  # and whether it is in the Pareto set
        self.chosen: Result | None = None
        self.figure = 0  # which of a result's figures is the memory

    def draw(self, painter: QPainter) -> None:
        colours, line = theme.current(), self.line_height
        plot = QRectF(self.rect().adjusted(4 * line, line + 6, -line, -line - 6))
        if not self.points:
            return
        write(
            painter,
            QRectF(6, 2, plot.right() - 6, line),
            "Filled: Pareto. Orange: as given.",
            colours.muted,
            RIGHT,
        )
        top = max(1024, *(result.figures[self.figure] for result, _ in self.points)) * 1.08
        latencies = [max(result.figures[2], _LEAST_MS) for result, _ in self.points]
        least, most = min(latencies) * 0.9, max(latencies) * 1.1
        for size, text in byte_ticks(top, int(plot.height() / (1.9 * line))):
            y = plot.bottom() - size / top * plot.height()
            painter.fillRect(QRectF(plot.left(), y, plot.width(), 1), colours.grid)
            write(
                painter, QRectF(0, y - line / 2, plot.left() - 6, line), text, colours.muted, RIGHT
            )
        foot = QRectF(plot.left(), plot.bottom() + 3, plot.width(), line)
        write(painter, foot, f"{least:.3g} ms", colours.muted)
        write(painter, foot, f"{most:.3g} ms", colours.muted, RIGHT)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for result, is_pareto in sorted(self.points, key=lambda point: point[0] is self.chosen):
            # On a log scale, because one slow setting would crowd the rest into a corner.
            share = math.log(max(result.figures[2], _LEAST_MS) / least, most / least)
            x = plot.left() + share * plot.width()
            centre = QPointF(x, plot.bottom() - result.figures[self.figure] / top * plot.height())
            colour = colours.live if result.changes else colours.reserved
            painter.setPen(QPen(colours.text if result is self.chosen else colour, 2))
            painter.setBrush(colour if is_pareto else colours.surface)
            painter.drawEllipse(centre, 5, 5)
            self.boxes.append((QRectF(centre.x() - 7, centre.y() - 7, 14, 14), result))

    def describe(self, item: Result) -> str:
        reserved, rss, latency = item.figures
        memory = f"{format_bytes(reserved)} reserved, {format_bytes(rss)} RSS"
        return f"{item.name}\n{memory}, {latency:.2f} ms"


class ExperimentsPanel(QWidget):
    workload_chosen = Signal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.study: Sweep | Faults | None = None
        self._task: BackgroundTask | None = None
        self._rows: Sequence[Result | Fault] = []
        self._seen: object = None
        self.summary = label(role="muted", wraps=True)
        self.measure = combo("Memory to plot", ("Peak reserved", "Peak RSS"))
        self.measure.currentIndexChanged.connect(self._show_chosen)
        self.plot = TradeOff(self._pick)
        self.sweep_table = Table("Sweep results", sweep.COLUMNS)
        self.fault_table = Table("Fault outcomes", faults.COLUMNS, stretched=3)
        self.detail = QPlainTextEdit(readOnly=True)
        self.detail.setAccessibleName("Details")
        self.detail.setFixedHeight(4 * self.fontMetrics().lineSpacing())
        self.apply = button("Apply", self._apply, "Put these settings into the set-up panel.")
        self.open = button("Open trace", self._open)
        self.copy = button("Copy", self._copy, "Copy the lines to paste, or the command.")
        halves = QSplitter()
        self._plot_half = holding(column(self.plot))
        for part in (self._plot_half, self.sweep_table, self.fault_table):
            halves.addWidget(part)
        halves.setSizes([280, 720, 720])
        for table in (self.sweep_table, self.fault_table):
            table.currentItemChanged.connect(self._show_chosen)
            table.itemActivated.connect(self._open)
        controls = row((self.summary, 1), self.measure, self.apply, self.open, self.copy, margin=8)
        self.setLayout(column(controls, (halves, 1), self.detail))
        workspace.ticked.connect(self._follow)

    @property
    def _table(self) -> Table:
        return self.sweep_table if isinstance(self.study, Sweep) else self.fault_table

    @property
    def chosen(self) -> Result | Fault | None:
        number = self._table.currentIndex().row()
        return self._rows[number] if 0 <= number < len(self._rows) else None

    def start(self, title: str, study: Sweep | Faults) -> None:
        if self._task is not None:
            self._task.cancel()
        self.study, self._rows, is_sweep = study, [], isinstance(study, Sweep)
        for part in (self._plot_half, self.sweep_table, self.measure, self.apply):
            part.setVisible(is_sweep)
        self.fault_table.setVisible(not is_sweep)
        self._task = self._workspace.start_task(title, study.run, lambda _: None)
        self._follow()

    def _follow(self) -> None:
        study, is_running = self.study, self._task in self._workspace.tasks
        if study is None:
            return
        trials = (
            sum(len(r.latencies) for r in study.results)
            if isinstance(study, Sweep)
            else len(study.faults)
        )
        if self._seen == (study, trials, is_running):
            return
        self._seen, before = (study, trials, is_running), self.chosen
        if isinstance(study, Sweep):
            self._rows = results = study.ranked()
            items = self._table.set_rows([study.row(result) for result in results])
            self.plot.points = [(result, study.is_pareto(result)) for result in results]
            failed = "".join(
                f" {f['settings'] or 'The workload'} failed: {f['cause']}"
                for f in study.failures[:1]
            )
            evidence = f" ({results[0].trace.evidence})" if results else ""
            text = f"{len(results)} settings{evidence}, least memory first.{failed}"
        else:
            self._rows = sorted(study.faults, key=lambda fault: fault.kind not in faults.HARMFUL)
            items = self._table.set_rows([fault.row for fault in self._rows])
            text = study.summary + (
                f" ({study.reference.trace.evidence})" if study.reference else ""
            )
        ending = " Running…" if is_running else "" if study.is_complete else " It did not finish."
        self.summary.setText(text + ending)
        # The user's choice stays chosen; otherwise the choice follows the first row.
        kept = (item for item, row in zip(items, self._rows, strict=True) if row is before)
        if items:
            is_on_top = self._table.currentIndex().row() <= 0
            self._table.setCurrentItem(items[0] if is_on_top else next(kept, items[0]))
        self._show_chosen()

    def _pick(self, result: Result) -> None:
        self._table.setCurrentItem(self._table.items()[self._rows.index(result)])

    def _copyable(self) -> str:
        chosen = self.chosen
        if isinstance(chosen, Result) and isinstance(self.study, Sweep):
            return "\n".join(self.study.paste(chosen))
        return chosen.command if isinstance(chosen, Fault) else ""

    def _show_chosen(self) -> None:
        chosen, remark = self.chosen, ""
        if isinstance(chosen, Result) and isinstance(self.study, Sweep):
            self.plot.chosen, remark = chosen, self.study.remark(chosen)
        elif isinstance(chosen, Fault):
            remark = f"{chosen.kind}: {faults.KINDS[chosen.kind]}. {chosen.cause}"
        self.detail.setPlainText("\n".join(filter(None, (remark, self._copyable()))))
        self.plot.figure = self.measure.currentIndex()
        self.plot.update()
        for control in (self.apply, self.open, self.copy):
            control.setEnabled(chosen is not None)

    def _apply(self) -> None:
        if isinstance(chosen := self.chosen, Result) and isinstance(self.study, Sweep):
            self.workload_chosen.emit(self.study.workload_for(chosen))

    def _open(self) -> None:
        if chosen := self.chosen:
            title = (
                chosen.name if isinstance(chosen, Result) else f"request {chosen.request} refused"
            )
            self._workspace.add(Entry(title, TraceSet.of(chosen.trace), is_disposable=True))
            self._workspace.document.go_to_peak()

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._copyable())
