"""Marks the program's calls into a runtime as phases."""

import contextlib
from collections.abc import Iterator, Mapping

from inspector.engine import journal
from inspector.engine.owner import Owner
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
    with journal.marked_run(describe_shapes(shapes), calling_line(), owner), located():
        yield
