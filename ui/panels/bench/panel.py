"""The lifecycle bench: it sends the user's actions to a real owner in a worker."""

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtWidgets import QWidget

from inspector.learn.bench import Bench, BenchProcess, BenchScript, Reply
from inspector.learn.bench_actions import ORT, TENSORRT
from inspector.runtimes.bench_page import Action
from inspector.system.files import write_text
from inspector.trace.info import STEP_NS

from ...common import dialogs
from ...common.widgets import button, column, holding, label, restyle, row
from ...state.workspace import Entry, Workspace
from .controls import BenchControls
from .diagram import Diagram

_WELCOME = "Press the lit button to begin. A greyed action would be refused, and tells you why."


class BenchPanel(QWidget):
    save_asked = Signal(object)  # the bench's entry
    started = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.entry: Entry | None = None
        self.run: BenchProcess | None = None
        self.reply = self._opening = Bench().reply(_WELCOME)
        self.diagram, self.message = Diagram(), label(wraps=True)
        self.message.setAccessibleName("What happened")
        self.message.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.controls = BenchControls()
        self.controls.asked.connect(self.act)
        self.controls.pages.currentChanged.connect(self._refresh)
        self.save_trace = button(
            "Save trace…", lambda: self.save_asked.emit(self.entry), "Save a snapshot file."
        )
        self.save_script = button(
            "Save script…", self._save_script, "Save these actions as a Python script."
        )
        self._saving = holding(row(self.save_trace, self.save_script, margin=8, spacing=4))
        message = column(self.message, margin=8)
        self.setLayout(column(self.diagram, message, (self.controls, 1), self._saving))
        workspace.ticked.connect(self._listen)
        workspace.changed.connect(self._refresh)
        self._refresh()

    @property
    def is_running(self) -> bool:
        return self.entry is not None and self.entry.follower is not None

    @property
    def is_waiting(self) -> bool:
        """Until the worker has answered, and the trace has caught up with its answer."""
        if not self.is_running or self.run is None or self.entry is None:
            return False
        trace, count = self.entry.trace, len(self.run.actions)
        return self.reply.count < count or trace is None or trace.end_time < count * STEP_NS

    def set_brief(self, is_brief: bool) -> None:
        """Leaves out the fields and the saving, to make room for large type."""
        for part in (self.controls.fields, self._saving):
            part.setVisible(not is_brief)

    def restart(self) -> None:
        if self.entry is not None and self.entry in self._workspace.entries:
            self._workspace.end(self.entry)
            if self.entry.is_disposable:
                self._workspace.remove(self.entry)
        self.entry = self._workspace.start("bench", BenchProcess)
        self.started.emit()
        follower = self.entry.follower if self.entry else None
        self.run = follower.run if follower and isinstance(follower.run, BenchProcess) else None
        if self.entry is not None and self.run is not None:
            self.entry.source = BenchScript(self.run.actions)
        self.reply = self._opening
        self.controls.answer.setCurrentIndex(0)
        self._refresh()

    def repeat(self, script: BenchScript) -> None:
        self.restart()
        for action in script.actions:
            self.act(action)

    def act(self, action: Action) -> None:
        if not self.is_running:
            self.restart()
        if self.run is not None:
            self.run.act(action)
            self.controls.turn_to(action.do)
            if self._workspace.current is not self.entry:
                self._workspace.switch_to(self.entry)
            self._workspace.document.follow(True)

    def _listen(self) -> None:
        if self.run is not None and (reply := self.run.reply).count > self.reply.count:
            self.reply = reply
            self._refresh()
        self._select_owner()

    def _select_owner(self) -> None:
        """The selection pane follows the newest owner of the page on show."""
        trace, document = self.entry and self.entry.trace, self._workspace.document
        if trace and self._workspace.current is self.entry and not document.has_cursor:
            wanted = ORT if self.controls.page == ORT else TENSORRT
            found = [n for n, owner in enumerate(trace.owners, 1) if owner.name.startswith(wanted)]
            if found and document.owner != found[-1]:
                document.choose_space("host")
                document.select(found[-1])

    def _refresh(self) -> None:
        # Once the worker has ended, the next action starts from nothing.
        reply: Reply = self.reply if self.is_running else self._opening
        situation = reply.situations[ORT if self.controls.page == ORT else TENSORRT]
        self.diagram.show_nodes(situation.nodes)
        self.controls.show_situation(situation)
        self.message.setText(f"Refused. {reply.message}" if reply.was_refused else reply.message)
        restyle(self.message, "role", "error" if reply.was_refused else "")
        self.save_script.setEnabled(self.reply.count > 0)
        self.save_trace.setEnabled(self.entry in self._workspace.entries and self.reply.count > 0)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Polish, QEvent.Type.FontChange):
            # With room for three lines, the buttons stay under the pointer from one to the next.
            self.message.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        return super().event(event)

    def _save_script(self) -> None:
        kinds = {".py": "Python script"}
        if path := dialogs.choose_to_save(self, "Save the script", "bench", kinds):
            with self._workspace.reporting():
                write_text(path, self.reply.script)
