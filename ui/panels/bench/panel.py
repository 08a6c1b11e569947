"""Buttons that act on a real owner in a worker."""

import functools

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QPushButton, QTabWidget, QWidget

from inspector.learn.bench import BenchProcess, BenchScript, Reply
from inspector.runtimes.bench_page import Action, Verb
from inspector.system.files import write_text

from ...common import dialogs
from ...common.widgets import button, column, combo, label, restyle, row, scrolling, tip
from ...state.workspace import Entry, Workspace
from .diagram import Diagram

Rows = tuple[tuple[tuple[str, Verb], ...], ...]
_LIFECYCLE: Rows = (
    (("Attach to runtime", "attach_runtime"), ("Attach to builder", "attach_builder")),
    (("Create engine", "create_engine"), ("Release engine", "release_engine")),
    (("Allocate", "allocate"), ("Reallocate", "reallocate"), ("Free", "free")),
    (("Detach", "detach"), ("Dispose target", "dispose_target")),
    (("Dispose owner", "dispose_owner"), ("New owner", "new_owner")),
)
_DRY_RUNS: Rows = (
    (("Handler", "dry_run_handler"), ("Lifecycle", "dry_run_lifecycle")),
    (("Native", "dry_run_native"), ("State ledger", "dry_run_ledger")),
)
_HANDLES: Rows = (
    (("Allocate", "allocate_handle"), ("Close handle", "close_handle")),
    (("View as array", "view_handle"), ("Drop view", "drop_view")),
    (("Close allocator", "close_allocator"), ("New allocator", "new_allocator")),
)
_ANSWERS: dict[str, Verb] = {
    "allows": "handler_allows",
    "refuses": "handler_refuses",
    "raises": "handler_raises",
}
_WELCOME = "These buttons act on a real owner; a script plays the runtime. Start with any of them."


class BenchPanel(QWidget):
    save_asked = Signal(object)  # the bench's entry

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.entry: Entry | None = None
        self.run: BenchProcess | None = None
        self.reply = Reply()
        self.buttons: dict[str, QPushButton] = {}
        self.diagram, self.message = Diagram(), label(_WELCOME, wraps=True)
        self.message.setAccessibleName("What happened")
        self.message.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.line, self.answer = combo("API line", ("8", "10", "11")), combo("Handler", _ANSWERS)
        self.line.setCurrentText("10")
        self.line.activated.connect(lambda: self.press("new_owner"))
        self.answer.textActivated.connect(lambda text: self.press(_ANSWERS[text]))
        self.is_async = QCheckBox("Async")
        self.is_async.setToolTip(tip("Allocate and free on a stream. Lines 10 and 11 have that."))
        self.size_field, self.handle_size = QLineEdit("8MiB"), QLineEdit("8MiB")
        self.alignment, self.reason = QLineEdit("256"), QLineEdit(placeholderText="reason")
        for name, field in (
            ("Size", self.size_field),
            ("Handle size", self.handle_size),
            ("Alignment", self.alignment),
            ("Reason", self.reason),
        ):
            field.setAccessibleName(name)
        tensorrt = column(
            row(label("Line"), self.line, None, label("Handler"), self.answer, spacing=4),
            row(
                label("Size"),
                self.size_field,
                label("Align"),
                self.alignment,
                self.is_async,
                spacing=4,
            ),
            self._grid(_LIFECYCLE),
            row(label("Dry runs", "heading"), self.reason),
            self._grid(_DRY_RUNS),
            None,
            margin=8,
            spacing=5,
        )
        ort = column(
            row(label("Size"), self.handle_size), self._grid(_HANDLES), None, margin=8, spacing=5
        )
        self.pages = QTabWidget()
        self.pages.addTab(scrolling(tensorrt), "TensorRT")
        self.pages.addTab(scrolling(ort), "OrtAllocator")
        self.pages.currentChanged.connect(self._draw)
        self.save_trace = button("Save snapshot…", lambda: self.save_asked.emit(self.entry))
        self.save_script = button("Save script…", self._save_script, "Python that does the same.")
        saving = row(self.save_trace, self.save_script, margin=8, spacing=4)
        self.setLayout(
            column(self.diagram, column(self.message, margin=8), (self.pages, 1), saving)
        )
        workspace.ticked.connect(self._listen)
        workspace.changed.connect(self._enable)
        self._enable()

    def _grid(self, rows: Rows) -> QGridLayout:
        grid = QGridLayout()
        grid.setSpacing(3)
        for number, cells in enumerate(rows):
            span = 6 // len(cells)
            for at, (text, verb) in enumerate(cells):
                self.buttons[verb] = button(
                    text, functools.partial(self.press, verb), role="compact"
                )
                grid.addWidget(self.buttons[verb], number, at * span, 1, span)
        return grid

    @property
    def is_running(self) -> bool:
        return self.entry is not None and self.entry.follower is not None

    @property
    def is_waiting(self) -> bool:
        """Until the worker has answered, and the trace has caught up with its answer."""
        if not self.is_running or self.run is None or self.entry is None:
            return False
        trace = self.entry.trace
        is_behind = trace is None or trace.end_time < self.reply.time_ns
        return self.reply.count < len(self.run.actions) or is_behind

    def restart(self) -> None:
        if self.entry is not None and self.entry in self._workspace.entries:
            self._workspace.end(self.entry)
            if self.entry.is_disposable:
                self._workspace.remove(self.entry)
        self.entry = self._workspace.start("bench", BenchProcess)
        follower = self.entry.follower if self.entry else None
        self.run = follower.run if follower and isinstance(follower.run, BenchProcess) else None
        if self.entry is not None and self.run is not None:
            self.entry.source = BenchScript(self.run.actions)
        self.reply = Reply()
        self.answer.setCurrentIndex(0)

    def repeat(self, script: BenchScript) -> None:
        self.restart()
        for action in script.actions:
            self.act(action)

    def act(self, action: Action) -> None:
        if not self.is_running:
            self.restart()
        if self.run is not None:
            self.run.act(action)
            if self._workspace.current is not self.entry:
                self._workspace.switch_to(self.entry)
            self._workspace.document.follow(True)

    def press(self, verb: Verb) -> None:
        size = (self.handle_size if self.pages.currentIndex() else self.size_field).text()
        texts = size, self.alignment.text(), self.reason.text()
        self.act(Action(verb, int(self.line.currentText()), *texts, self.is_async.isChecked()))

    def _listen(self) -> None:
        if self.run is not None and (reply := self.run.reply).count != self.reply.count:
            self.reply = reply
            self.message.setText(
                f"Refused. {reply.message}" if reply.was_refused else reply.message
            )
            restyle(self.message, "role", "error" if reply.was_refused else "")
            self._draw()
            self._enable()
        self._select_owner()

    def _select_owner(self) -> None:
        """The owner state follows the newest owner of the page on show."""
        trace, document = self.entry and self.entry.trace, self._workspace.document
        if trace and self._workspace.current is self.entry and not document.has_cursor:
            wanted = self.pages.tabText(self.pages.currentIndex())
            found = [n for n, owner in enumerate(trace.owners, 1) if owner.name.startswith(wanted)]
            if found and document.owner != found[-1]:
                document.choose_space("host")
                document.select(found[-1])

    def _draw(self) -> None:
        self.diagram.show_nodes(
            self.reply.diagrams.get(self.pages.tabText(self.pages.currentIndex()), [])
        )

    def _enable(self) -> None:
        self.save_script.setEnabled(bool(self.reply.script))
        self.save_trace.setEnabled(self.entry in self._workspace.entries and self.reply.count > 0)

    def _save_script(self) -> None:
        if path := dialogs.choose_to_save(
            self, "Save the script", "bench", {".py": "Python script"}
        ):
            with self._workspace.reporting():
                write_text(path, self.reply.script)
