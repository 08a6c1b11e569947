"""What a process writes to its recording besides allocations. All of it is idle without one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from inspector import _native
from inspector.errors import InputError
from inspector.installation import product_version
from inspector.system.machine import machine_kind
from inspector.trace.info import Note

JOURNAL = _native.Journal.instance()


def printable(text: str) -> str:
    """File names may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def start(path: Path, **info: Any) -> None:
    try:
        JOURNAL.start(os.fsencode(path))
    except RuntimeError as error:
        raise InputError(f"Cannot start recording: {error}.") from None
    describe(machine=machine_kind(), **info)
    note(Note(versions={"Allocscope": product_version()}))


def note(value: Note) -> None:
    JOURNAL.note(msgspec.json.encode(value).decode())


def describe(**info: Any) -> None:
    """Sets fields of the trace's `Info`."""
    note(Note(info={k: printable(v) if isinstance(v, str) else v for k, v in info.items()}))


def remark(text: str) -> None:
    """Says what the figures leave out. A repeated remark shows once."""
    note(Note(remark=printable(text)))


@contextlib.contextmanager
def marked(
    name: str,
    *,
    is_run: bool = False,
    shapes: str = "",
    line: str = "",
    owner: _native.Owner | None = None,
) -> Iterator[None]:
    """A phase. A run is one inference call: like runs are compared with each other."""
    JOURNAL.sample_now()
    handle = JOURNAL.begin_phase(printable(name), is_run, printable(shapes), printable(line), owner)
    try:
        yield
    finally:
        JOURNAL.sample_now()
        JOURNAL.end_phase(handle)


@contextlib.contextmanager
def site(name: str) -> Iterator[None]:
    """The site of what this thread allocates inside. These do not nest."""
    JOURNAL.set_site(printable(name))
    try:
        yield
    finally:
        JOURNAL.set_site("")


def phase(name: str) -> contextlib.AbstractContextManager[None]:
    """Names the span of a `with` block in the recording. Phases may nest."""
    return marked(str(name))
