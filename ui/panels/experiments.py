"""A sweep's or a fault run's results, as they come in."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPlainTextEdit, QSplitter, QWidget

from inspector.experiments import faults, sweep
from inspector.experiments.faults import Fault, Faults
from inspector.experiments.sweep import Result, Sweep
from inspector.trace.trace_set import TraceSet

from ..common.widgets import Table, button, column, combo, holding, label, row
from ..plots.trade_off import TradeOff
from ..state.background import BackgroundTask
from ..state.workspace import Entry, Workspace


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
        halves.setSizes([340, 660, 660])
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
        self.plot.refresh()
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
