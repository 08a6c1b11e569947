"""Plays a walkthrough: runs each step's work, points at a view, and explains it."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFrame, QWidget

from inspector.errors import InputError
from inspector.learn import walkthroughs
from inspector.learn.figures import figures_of, narrate, unmet
from inspector.learn.walkthroughs import BENCH, Plan, Step

from ..common.widgets import button, column, label, row
from ..state.workspace import Entry
from .frame import Frame
from .pointing import Highlight, select_subject
from .presentation import Presentation

_READING_MS_PER_LETTER = 55


class Guide(QFrame):
    def __init__(self, window: Frame, presentation: Presentation) -> None:
        super().__init__()
        self._window, self.presentation = window, presentation
        self.setProperty("role", "guide")
        self.plan: Plan | None = None
        self.number = 0
        self.is_working = False
        self.problems: list[str] = []  # of all the steps so far
        self.highlight: Highlight | None = None
        self._entries: dict[str, Entry] = {}
        self.title, self.progress = label(role="heading"), label(role="muted")
        self.text, self.warning = label(wraps=True), label(role="error", wraps=True)
        self.text.setAccessibleName("Explanation")
        self.text.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.progress.setMinimumWidth(1)
        for speech in (self.title, self.text):
            speech.setProperty("speech", True)  # Present makes these larger than the rest
        self.back = button("Back", lambda: self.step(-1), "Page Up")
        self.next = button("Next", lambda: self.step(1), "Page Down", role="primary")
        self.restart = button("Restart", self._restart, "Run it again from the first step.")
        self.play = button("Play", self._schedule, "Go from step to step at reading speed.")
        self.play.setCheckable(True)
        self.present = button(
            "Present", lambda: presentation.set_on(True), "Full screen, for a projector (F11)."
        )
        self.leave = button("Leave", self.stop, "End the walkthrough. Its runs stay open.")
        controls = self.back, self.next, self.play, self.restart, self.present, self.leave
        # Between buttons, Qt would move the focus with these keys, from Next on to Leave.
        self._arrows = [self._bind("Left", -1), self._bind("Right", 1)]
        presentation.toggled.connect(self._follow_presentation)
        heading = row(self.title, (self.progress, 1), *controls, spacing=6)
        self.setLayout(column(heading, self.text, self.warning, margin=14, spacing=3))
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(lambda: self.go(self.number + 1))
        window.workspace.ticked.connect(self._advance)
        self.hide()

    def _bind(self, key: str, distance: int) -> QShortcut:
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        shortcut.activated.connect(lambda: self.step(distance))
        return shortcut

    @property
    def is_at_end(self) -> bool:
        return self.plan is None or self.number == len(self.plan.walkthrough.step) - 1

    def start(self, source: str) -> None:
        with self._window.workspace.reporting():
            plan = walkthroughs.load(source)
            plan.require()
            self.plan, self.presentation.take_step = plan.with_scripts_copied(), self.step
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
        if self.plan is not None:
            self._window.work.favour(None)
        self.plan, self.is_working = None, False
        self._timer.stop()
        self._point_at(None)
        self.play.setChecked(False)
        self.presentation.take_step = None
        self.presentation.set_on(False)
        self.hide()

    def step(self, distance: int) -> None:
        """Goes forward or back, but not beyond the first or the last step."""
        if self.plan is not None:
            number = max(0, min(self.number + distance, len(self.plan.walkthrough.step) - 1))
            if number != self.number:
                self.go(number)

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
        self.setFocus()  # or Qt would pass it from a disabled button to the next, such as Leave
        self.back.setEnabled(number > 0)
        self.next.setEnabled(not self.is_at_end)
        self.next.setFocus()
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
        if not self.presentation.is_on:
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
                if (entry := window.run(plan.sources[name])) is None:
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
        self._schedule()

    def _show(self, plan: Plan, step: Step, shown: str) -> None:
        window, entry = self._window, self._entries.get(shown)
        if entry is None or entry.traces is None:
            raise InputError(f"The run {shown!r} gave no trace.")
        window.workspace.switch_to(entry)
        figures = {name: figures_of(e.traces) for name, e in self._entries.items() if e.traces}
        if shown == BENCH:
            figures[BENCH]["result"] = window.bench.reply.result
        else:
            window.setup.load(plan.sources[shown])
            if not self.presentation.is_on:
                window.docks.reveal("Set-up")
            select_subject(window.document, entry.traces, step)
        if step.against:
            window.work.compare.baseline.setCurrentText(step.against)
        view = window.reveal_view(step.view)
        window.work.favour(view if step.view in window.work.tracks else None)
        self._point_at(view)
        self.presentation.discuss(step.view)
        self._warn(unmet(step.claims, figures))
        self.text.setText(narrate(step.text, figures))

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

    def _follow_presentation(self, is_on: bool) -> None:
        for arrow in self._arrows:
            arrow.setEnabled(not is_on)  # Present takes these keys in the whole window
        self.setFocus()
        for control in (self.restart, self.present, self.leave):
            control.setVisible(not is_on)
        if not is_on and self.plan is not None and not self.is_working:
            self.go(self.number)  # its view may be in a dock that is now behind another
