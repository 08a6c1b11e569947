"""The user's own program, as a supervised child."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from inspector.errors import InputError
from inspector.system import describe_exit
from inspector.trace.info import Info
from inspector.trace.vocabulary import Evidence, Outcome
from inspector.workloads.supervisor import Run

_BOOTSTRAP = str(Path(__file__).parent / "bootstrap")


def program_name(arguments: Sequence[str]) -> str:
    """`arguments` are Python's: a script or `-m` and a module, then the program's own."""
    if not arguments or list(arguments) == ["-m"]:
        raise InputError("Name a program: allocscope run SCRIPT.py, or allocscope run -m MODULE.")
    if arguments[0] == "-m":
        return arguments[1]
    if not Path(arguments[0]).exists():
        raise InputError(f"Cannot run {arguments[0]}: there is no such file.")
    return Path(arguments[0]).absolute().name


class ProgramRun(Run):
    can_pause = False

    def __init__(
        self, arguments: Sequence[str], *, numpy: bool, stacks: bool, shares_terminal: bool
    ) -> None:
        title = program_name(arguments)
        super().__init__(Info(title, Evidence.SCRIPTED))
        with self.connect() as descriptor:
            theirs = os.environ.get("PYTHONPATH")
            task = {
                "path": str(self.scratch.recording),
                "title": title,
                "numpy": numpy,
                "stacks": stacks,
                "descriptor": descriptor,
                "bootstrap": _BOOTSTRAP,
                "python_path": theirs,
            }
            environment = {
                "ALLOCSCOPE_TASK": json.dumps(task),
                "PYTHONPATH": os.pathsep.join(filter(None, (_BOOTSTRAP, theirs))),
            }
            self.spawn([sys.executable, *arguments], descriptor, environment, shares_terminal)

    def steer(self, command: str, **details: object) -> None:
        if command == "stop":
            self.process.send_signal(signal.SIGINT)

    def ending(self) -> tuple[Outcome, str]:
        status = self.process.wait()
        if self._stop_cause or status in (-signal.SIGINT, -signal.SIGTERM):
            return Outcome.STOPPED, "Stopped by the user."
        if status == 0:
            return Outcome.FINISHED, ""
        outcome = Outcome.FAILED if status > 0 else Outcome.CRASHED
        return outcome, f"The program {describe_exit(status)}."
