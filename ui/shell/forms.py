"""The dialogs that ask for a few values."""

import shlex
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QLineEdit, QSpinBox, QWidget

from inspector.analysis.gate import failures
from inspector.capture.program import SupervisedProgram, program_name
from inspector.errors import InputError
from inspector.trace.trace import Trace
from inspector.units import parse_size

from ..common import dialogs
from ..common.widgets import button, column, combo, label
from ..panels.setup.fields import Form
from ..state.background import Progress
from ..state.workspace import Workspace


class FormDialog(QDialog):
    """It stays open, and says why, while its values cannot be used."""

    def __init__(self, parent: QWidget, title: str, summary: str, verb: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(460)
        self.form, self.problem = Form(), label(role="error", wraps=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.go = buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self._try)
        buttons.rejected.connect(self.reject)
        parts = label(summary, "muted", wraps=True), self.form, self.problem, None, buttons
        self.setLayout(column(*parts, margin=20, spacing=10))

    def act(self) -> None:
        raise NotImplementedError

    def _try(self) -> None:
        try:
            self.act()
        except ValueError as error:
            self.problem.setText(str(error))
        else:
            self.accept()


class ScriptDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, script: str = "") -> None:
        summary = "It runs unchanged, in Allocscope's Python. What it prints goes to the Log."
        super().__init__(parent, "Run a script", summary, "Run")
        self._workspace = workspace
        self.script, self.arguments = (
            QLineEdit(script, placeholderText="serve.py, or -m module"),
            QLineEdit(),
        )
        self.numpy, self.stacks = QCheckBox(), QCheckBox()
        browse = button("…", self._browse)
        browse.setAccessibleName("Choose the script")
        browse.setAutoDefault(False)
        self.form.add("Script", self.script, beside=browse)
        self.form.add("Arguments", self.arguments)
        self.form.add("NumPy arrays", self.numpy)
        self.form.add("Python stacks", self.stacks)

    def _browse(self) -> None:
        if path := dialogs.choose_to_open(self, "Choose the script", "Python scripts (*.py)"):
            self.script.setText(str(path))

    def act(self) -> None:
        text = self.script.text().strip()
        if not text:
            raise InputError("Choose a script, or type -m and a module.")
        start = text.split() if text.startswith("-m ") else [str(Path(text).expanduser())]
        program = [*start, *shlex.split(self.arguments.text())]
        options = {"numpy": self.numpy.isChecked(), "stacks": self.stacks.isChecked()}
        self._workspace.start(
            program_name(program),
            lambda: SupervisedProgram(program, shares_terminal=False, **options),
        )


class CheckDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, trace: Trace) -> None:
        summary = "As `allocscope check`: it fails on an error finding, or beyond these limits."
        super().__init__(parent, "Check", summary, "Check")
        self._window, self._workspace, self._trace = parent, workspace, trace
        self._others = [e for e in workspace.entries if e is not workspace.current and e.trace]
        self.max_peak = QLineEdit(placeholderText="any")
        self.baseline = combo("Baseline", ["none", *(entry.title for entry in self._others)])
        self.tolerance = QSpinBox(suffix=" %", maximum=1000, value=5)
        self.form.add("Highest peak", self.max_peak)
        self.form.add("Baseline", self.baseline)
        self.form.add("Tolerance", self.tolerance)

    def act(self) -> None:
        limit = parse_size(self.max_peak.text()) if self.max_peak.text().strip() else None
        baseline = [None, *(entry.trace for entry in self._others)][self.baseline.currentIndex()]
        window, trace, tolerance = self._window, self._trace, self.tolerance.value() / 100

        def judge(progress: Progress) -> str:
            found = failures(trace, limit, baseline, tolerance)
            progress(1)  # raises if it was cancelled meanwhile
            return "\n\n".join(["Failed.", *found]) if found else "Passed."

        self._workspace.start_task(
            "Checking", judge, lambda verdict: dialogs.inform(window, verdict)
        )
