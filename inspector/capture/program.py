"""The user's own program, as a supervised child."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from inspector.capture.supervisor import SupervisedProcess
from inspector.errors import InputError
from inspector.runtimes import RUNTIMES
from inspector.system.processes import describe_exit
from inspector.trace.info import Info
from inspector.trace.vocabulary import Evidence, Outcome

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


def _start_up_environment() -> dict[str, str]:
    """What must be set as the process starts. The bootstrap takes it out before the program."""
    path = os.pathsep.join(filter(None, (_BOOTSTRAP, os.environ.get("PYTHONPATH"))))
    environment = {"PYTHONPATH": path}
    for runtime in RUNTIMES.values():
        if "GLIBC_TUNABLES" in runtime.environment and runtime.is_installed:
            environment["GLIBC_TUNABLES"] = runtime.environment["GLIBC_TUNABLES"]
    return environment


class SupervisedProgram(SupervisedProcess):
    can_pause = False

    def __init__(
        self, arguments: Sequence[str], *, numpy: bool, stacks: bool, shares_terminal: bool
    ) -> None:
        title = program_name(arguments)
        super().__init__(Info(title, Evidence.SCRIPTED))
        with self.connect() as descriptor:
            environment = _start_up_environment()
            task = {
                "path": str(self.scratch.recording),
                "title": title,
                "numpy": numpy,
                "stacks": stacks,
                "descriptor": descriptor,
                "bootstrap": _BOOTSTRAP,
                "environment": {name: os.environ.get(name) for name in environment},
            }
            environment["ALLOCSCOPE_TASK"] = json.dumps(task)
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
