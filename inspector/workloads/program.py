"""The user's own program and how to record it, as one value that can be started again."""

import shlex

import msgspec

from inspector.capture.program import SupervisedProgram, program_name


class Program(msgspec.Struct, frozen=True):
    command: tuple[str, ...]  # a script or `-m` and a module, then its arguments
    numpy: bool = False
    stacks: bool = False

    @property
    def title(self) -> str:
        return program_name(self.command)

    def check(self) -> None:
        """Raises InputError if there is no such program."""
        program_name(self.command)

    @property
    def command_line(self) -> str:
        flags = ["--numpy"] * self.numpy + ["--stacks"] * self.stacks
        return shlex.join(["allocscope", "run", *flags, *self.command])

    def launch(self) -> SupervisedProgram:
        return SupervisedProgram(
            self.command, numpy=self.numpy, stacks=self.stacks, shares_terminal=False
        )
