"""The user's own program and how to record it, as one value that can be started again."""

import os
import shlex
from collections.abc import Mapping

import msgspec

from inspector.capture.command import parse_command
from inspector.capture.preloading import CaptureOptions
from inspector.capture.program import SupervisedProgram


class Program(msgspec.Struct, frozen=True):
    command: tuple[str, ...]  # the words that follow the options of `allocscope run`
    numpy: bool = False
    stacks: bool = False
    heap: str = "sampled"
    python_objects: bool = False
    no_children: bool = False
    keep: int | None = None

    @property
    def title(self) -> str:
        return parse_command(self.command).title

    def check(self) -> None:
        """Raises InputError if there is no such program."""
        parse_command(self.command)

    @property
    def command_line(self) -> str:
        switches = ("numpy", "stacks", "python_objects", "no_children")
        flags = [f"--{name.replace('_', '-')}" for name in switches if getattr(self, name)]
        flags += ["--heap", self.heap] * (self.heap != "sampled")
        flags += ["--keep", str(self.keep)] * (self.keep is not None)
        return shlex.join(["allocscope", "run", *flags, *self.command])

    def launch(
        self, shares_terminal: bool = False, environment: Mapping[str, str] = os.environ
    ) -> SupervisedProgram:
        options = CaptureOptions(
            self.heap, self.numpy, self.stacks, self.python_objects, not self.no_children
        )
        return SupervisedProgram(
            parse_command(self.command), options, self.keep, shares_terminal, environment
        )
