"""Marks the program's calls into a runtime as phases."""

import contextlib
from collections.abc import Iterator, Mapping

from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.runtimes.observing import recording
from inspector.runtimes.observing.stacks import calling_line, located
from inspector.units import describe_shapes


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    """A phase of the program that is not a run, such as `create`."""
    with journal.marked(name, line=calling_line()), located():
        yield


@contextlib.contextmanager
def inference(owner: Owner | None, shapes: Mapping[str, tuple[int, ...]] = {}) -> Iterator[None]:
    """The phase of one inference call."""
    name, line = f"run {next(recording.current.run_numbers)}", calling_line()
    text = describe_shapes(shapes)
    with journal.marked(name, is_run=True, shapes=text, line=line, owner=owner), located():
        yield
