"""Plays a walkthrough: runs each step's work, points at a view, and explains it."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from inspector.analysis.compare import moment
from inspector.analysis.findings import findings
from inspector.errors import InputError
from inspector.learn import walkthroughs
from inspector.learn.walkthroughs import BENCH, Figures, Plan, Step
from inspector.trace.trace import Trace

from ..common.widgets import button, column, label, row
from ..state.workspace import Entry
from .frame import Frame

_READING_MS_PER_LETTER = 55
_LARGE_TYPE = 1.3


class Highlight(QFrame):
    """A frame that lies over a view, and lets the mouse through."""

    def __init__(self, target: QWidget) -> None:
        super().__init__(target)
        self._target = target
        self.setProperty("role", "highlight")
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        target.installEventFilter(self)
        self.setGeometry(target.rect())
        self.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            self.setGeometry(self._target.rect())
            self.raise_()
        return False


class Guide(QFrame):
    def __init__(self, window: Frame) -> None:
        super().__init__()
        self._window = window
        self.setProperty("role", "guide")
        self.plan: Plan | None = None
        self.number = 0
        self.is_working = False
        self.problems: list[str] = []  # of all the steps so far
        self._was_large = False
        self.highlight: Highlight | None = None
        self._entries: dict[str, Entry] = {}
        self.title, self.progress = label(role="heading"), label(role="muted")
        self.text, self.warning = label(wraps=True), label(role="error", wraps=True)
        self.text.setAccessibleName("Explanation")
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.progress.setMinimumWidth(1)
        self.back = button("Back", lambda: self.go(self.number - 1))
        self.next = button("Next", lambda: self.go(self.number + 1), role="primary")
        self.restart = button("Restart", self._restart)
        self.play = button("Play", self._schedule, "Go on by itself.")
        self.present = button("Present", self._present, "Large type, for a projector.")
        self.leave = button("Leave", self.stop, "The runs stay open, to explore.")
        for toggle in (self.play, self.present):
            toggle.setCheckable(True)
        controls = self.back, self.next, self.play, self.restart, self.present, self.leave
        heading = row(self.title, (self.progress, 1), *controls, spacing=6)
        self.setLayout(column(heading, self.text, self.warning, margin=14, spacing=3))
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(lambda: self.go(self.number + 1))
        window.workspace.ticked.connect(self._advance)
        self.hide()

    @property
    def is_at_end(self) -> bool:
        return self.plan is None or self.number == len(self.plan.walkthrough.step) - 1

    def start(self, source: str) -> None:
        with self._window.workspace.reporting():
            plan = walkthroughs.load(source)
            plan.require()
            self.plan = plan
            self._window.show_page(is_work=True)
            self.show()
            self._restart()

    def _restart(self) -> None:
        workspace, self.is_working = self._window.workspace, False
        for entry in self._entries.values():
            if entry in workspace.entries and entry.is_disposable:
                workspace.remove(entry)
        self._entries, self.problems = {}, []
        self.go(0)

    def stop(self) -> None:
        self.plan, self.is_working = None, False
        self._timer.stop()
        self._point_at(None)
        self.play.setChecked(False)
        self.present.setChecked(False)
        self._present()
        self.hide()

    def go(self, number: int) -> None:
        if self.plan is None:
            return
        steps = self.plan.walkthrough.step
        self.number, self.is_working = number, True
        self._timer.stop()
        self._point_at(None)
        self.title.setText(steps[number].title)
        self.progress.setText(f"{number + 1} of {len(steps)} · {self.plan.walkthrough.title}")
        self.text.setText("Running…")
        self.warning.hide()
        self.back.setEnabled(number > 0)
        self.next.setEnabled(False)
        if self.plan.walkthrough.shown(number) == BENCH:
            self._bring_bench_up_to(self.plan)
        self._advance()

    def _bring_bench_up_to(self, plan: Plan) -> None:
        """After Back, or after the user has pressed its buttons, the bench starts afresh."""
        bench, wanted = self._window.bench, plan.walkthrough.bench_actions(self.number)
        done = bench.run.actions if bench.run and bench.is_running else None
        if (
            done is None
            or done != wanted[: len(done)]
            or bench.entry is not self._entries.get(BENCH)
        ):
            bench.restart()
            done = []
        self._window.docks.reveal("Bench")
        for action in wanted[len(done) :]:
            bench.act(action)
        if bench.entry is not None:
            bench.entry.is_disposable = True
            self._entries[BENCH] = bench.entry

    def _advance(self) -> None:
        """Starts the next run that the step lacks, or shows the step once none is at work."""
        if self.plan is None or not self.is_working:
            return
        plan, window = self.plan, self._window
        step, shown = plan.walkthrough.step[self.number], plan.walkthrough.shown(self.number)
        for name in plan.runs_needed(self.number):
            entry = self._entries.get(name)
            if entry is None or (entry not in window.workspace.entries and entry.trace is not None):
                self.is_working = False  # `run` emits signals, which lead back here
                if (entry := window.run(plan.workloads[name])) is None:
                    return
                entry.title, entry.stem, entry.is_disposable, self.is_working = name, "", True, True
                self._entries[name] = entry
            if entry.follower is not None:
                return
        if shown == BENCH and window.bench.is_waiting:
            return
        self.is_working = False
        try:
            self._show(plan, step, shown)
        except InputError as error:
            self.text.setText("")
            self._warn([str(error)])
        self.next.setEnabled(not self.is_at_end)
        self.next.setFocus()
        self._schedule()

    def _show(self, plan: Plan, step: Step, shown: str) -> None:
        window, entry = self._window, self._entries.get(shown)
        if entry is None or entry.trace is None:
            raise InputError(f"The run {shown!r} gave no trace.")
        window.workspace.switch_to(entry)
        figures: Figures = {
            name: walkthroughs.figures_of(e.trace) for name, e in self._entries.items() if e.trace
        }
        if shown == BENCH:
            figures[BENCH]["result"] = window.bench.reply.result
        else:
            window.setup.load(plan.workloads[shown])
            if not self.present.isChecked():
                window.docks.reveal("Set-up")
            self._move_cursor(entry.trace, step.cursor)
        if step.against:
            window.work.compare.baseline.setCurrentText(step.against)
        self._point_at(window.reveal_view(step.view))
        self._warn(walkthroughs.unmet(step, figures))
        self.text.setText(walkthroughs.narrate(step, figures))

    def _move_cursor(self, trace: Trace, name: str) -> None:
        document = self._window.document
        if finding := next((f for f in findings(trace) if f.kind == name), None):
            document.reveal(finding)
        else:
            document.go_to(moment(trace, name))

    def _warn(self, problems: list[str]) -> None:
        self.problems += problems
        self.warning.setText(f"This run differs from what the step expects: {'; '.join(problems)}")
        self.warning.setVisible(bool(problems))

    def _point_at(self, view: QWidget | None) -> None:
        if self.highlight is not None:
            self.highlight.hide()
            self.highlight.deleteLater()
        self.highlight = None if view is None else Highlight(view)

    def _schedule(self) -> None:
        self._timer.stop()
        if self.is_at_end and not self.is_working:
            self.play.setChecked(False)
        if self.play.isChecked() and not self.is_working:
            self._timer.start(_READING_MS_PER_LETTER * len(self.text.text()))

    def _present(self) -> None:
        window, is_large = self._window, self.present.isChecked()
        size = window.font().pointSizeF() * _LARGE_TYPE if is_large else 0
        window.setStyleSheet(f"QWidget {{ font-size: {size:.1f}pt; }}" if is_large else "")
        for text in (self.title, self.text):
            text.setStyleSheet(f"font-size: {size * _LARGE_TYPE:.1f}pt;" if is_large else "")
        for title in ("Set-up", "Runs", "Snapshots") if is_large or self._was_large else ():
            window.docks.by_title[title].setVisible(not is_large)
        on_bench = self.plan is not None and self.plan.walkthrough.shown(self.number) == BENCH
        if is_large or self._was_large:
            window.docks.by_title["Bench"].setVisible(on_bench or not is_large)
        self._was_large = is_large
