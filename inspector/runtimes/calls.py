"""Where in the user's own program a call into a runtime came from."""

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.units import format_shape

_NOT_THE_PROGRAM = {
    *("inspector", "sitecustomize", "contextlib", "runpy"),
    *("importlib", "_frozen_importlib", "_frozen_importlib_external"),
    *("onnxruntime", "MNN", "cupy", "numpy"),
}
_MOST_FRAMES = 64


@dataclass
class Program:
    """The state of one recording of a program."""

    takes_stacks: bool = False
    folder: Path | None = None  # for files that only the recording needs
    supervised: Path | None = None  # under `allocscope run`, the recording, which ends at exit
    before_stop: list[Callable[[], None]] = field(default_factory=list)
    run_numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))


program = Program()


def _frames() -> Iterator[str]:
    """The program's own, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_PROGRAM:
            code = frame.f_code
            yield f"{code.co_filename.rpartition('/')[2]}:{frame.f_lineno} in {code.co_name}"
        frame = frame.f_back


def stack() -> str:
    """One frame a line, outermost first."""
    return "\n".join(reversed(list(itertools.islice(_frames(), _MOST_FRAMES))))


class _Location(threading.local):
    site = ""


located_at = _Location()


@contextlib.contextmanager
def located() -> Iterator[None]:
    """Gives allocations inside the caller's stack as their site, if stacks were asked for.

    The stack cannot change during a native call, so it is taken once, and without the GIL after.
    """
    if not program.takes_stacks:
        yield
        return
    outer = locate(journal.printable(stack()))
    try:
        yield
    finally:
        locate(outer)


def locate(site: str) -> str:
    """Sets this thread's site, and returns the one before."""
    outer, located_at.site = located_at.site, site
    journal.JOURNAL.set_site(site)
    return outer


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    """A phase of the program that is no run, such as `create`."""
    with journal.marked(name, line=next(_frames(), "")), located():
        yield


@contextlib.contextmanager
def inference(owner: Owner | None, shapes: Mapping[str, tuple[int, ...]] = {}) -> Iterator[None]:
    """The phase of one inference call."""
    name, line = f"run {next(program.run_numbers)}", next(_frames(), "")
    text = describe_shapes(shapes)
    with journal.marked(name, is_run=True, shapes=text, line=line, owner=owner), located():
        yield


@contextlib.contextmanager
def replaced(holder: object, name: str, value: object) -> Iterator[None]:
    original = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, original)


def describe_shapes(shapes: Mapping[str, tuple[int, ...]]) -> str:
    """Inputs of one shape are listed together: `ids, mask: 1x128`."""
    groups: dict[str, list[str]] = {}
    for name, shape in shapes.items():
        groups.setdefault(format_shape(shape), []).append(str(name))
    return "; ".join(f"{', '.join(names)}: {shape}" for shape, names in groups.items())
