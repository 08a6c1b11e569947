"""The form for the user's own program."""

import shlex
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from inspector.errors import InputError
from inspector.workloads.program import Program

from ...common.widgets import column, tip
from . import fields
from .fields import Form

_SWITCHES = {
    "numpy": ("Record NumPy arrays", "Show NumPy's arrays as the allocations of an owner."),
    "stacks": ("Record Python stacks", "Name each allocation by the Python lines that made it."),
}


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise InputError(f"A quote or a backslash is not closed in: {text}") from None


class ProgramForm(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.command = fields.entry("serve.py, -m module, or a command", self.edited.emit)
        self.arguments = fields.entry("none", self.edited.emit)
        self.switches: dict[str, QCheckBox] = {}
        form = Form()
        browse = fields.browse_button(self.command, "script", "Python scripts (*.py)")
        form.add_wide("Script", self.command, browse)
        form.add_wide("Arguments", self.arguments)
        for name, (title, hint) in _SWITCHES.items():
            switch = self.switches[name] = QCheckBox(title)
            switch.setToolTip(tip(hint))
            switch.toggled.connect(self.edited)
        self.setLayout(column(form, *self.switches.values(), spacing=6))

    def load(self, program: Program) -> None:
        self.blockSignals(True)
        own = 2 if program.command[0] in ("-m", "--") else 1
        fields.write(self.command, " ".join(program.command[:own]))
        fields.write(self.arguments, shlex.join(program.command[own:]))
        for name, switch in self.switches.items():
            switch.setChecked(getattr(program, name))
        self.blockSignals(False)
        self.edited.emit()

    def program(self) -> Program:
        """Raises InputError."""
        text = fields.read(self.command)
        if not text:
            raise InputError("Choose a script, or type -m and a module.")
        start = text.split() if text.startswith(("-m ", "-- ")) else [str(Path(text).expanduser())]
        switches: dict[str, Any] = {
            name: switch.isChecked() for name, switch in self.switches.items()
        }
        program = Program((*start, *_split(fields.read(self.arguments))), **switches)
        program.check()
        return program
