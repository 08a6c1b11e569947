"""`allocscope run`."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inspector.cli.flags import Keep

if TYPE_CHECKING:
    from inspector.capture.program import SupervisedProgram

_OPTIONS_WITH_VALUES = ("-o", "--output", "--keep")


def set_program_apart(arguments: list[str]) -> list[str]:
    """Puts `--` before the program, so that all that follows stays its own."""
    at = 1
    while (
        at < len(arguments) and arguments[at].startswith("-") and arguments[at] not in ("-m", "--")
    ):
        if arguments[at].startswith("-m"):  # Python takes -mMODULE too
            return [*arguments[:at], "--", "-m", arguments[at][2:], *arguments[at + 1 :]]
        at += 2 if arguments[at] in _OPTIONS_WITH_VALUES else 1
    return (
        arguments
        if arguments[at : at + 1] in ([], ["--"])
        else [*arguments[:at], "--", *arguments[at:]]
    )


def run(
    program: Annotated[list[str], typer.Argument(metavar="SCRIPT.py|-m MODULE [ARGS…]")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="By default, SCRIPT.allocs here."),
    ] = None,
    gui: Annotated[bool, typer.Option("--gui", help="Watch it live in the window.")] = False,
    numpy: Annotated[bool, typer.Option("--numpy", help="Record NumPy's arrays too.")] = False,
    stacks: Annotated[bool, typer.Option("--stacks", help="Take Python stacks as sites.")] = False,
    keep: Keep = None,
) -> int:
    """Record your own program, unchanged. The exit status is the program's."""
    from inspector.capture.program import SupervisedProgram, program_name
    from inspector.cli.supervising import check_output, save

    name = program_name(program)
    output = output or Path(f"{name.removesuffix('.py')}.allocs")
    check_output(output, program[0])
    if gui:
        from inspector.cli.window import prepare

        prepare(None)
        from inspector.ui.shell.application import watch
        from inspector.workloads.program import Program

    child = SupervisedProgram(program, numpy=numpy, stacks=stacks, shares_terminal=True)
    with child:
        child.keep_latest(keep)
        if gui:
            watch(Program(tuple(program), numpy, stacks), child, output)
            return max(0, child.process.wait())
        _pass_signals_on(child)
        child.wait()
        save(child.finish(), output, child)
    return _end_like(child.process.returncode)


def _pass_signals_on(child: "SupervisedProgram") -> None:
    def from_keyboard(number: int, _: object) -> None:
        # A terminal has told the program itself. Anyone else may have too, so wait and see.
        if not _is_in_foreground():
            timer = threading.Timer(1, child.process.send_signal, [number])
            timer.daemon = True
            timer.start()

    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, from_keyboard)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: child.process.send_signal(number))


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _end_like(status: int) -> int:
    """Dies by the signal that the program died by, so that its caller sees the same."""
    if status < 0:
        import resource

        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status
