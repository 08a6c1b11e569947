"""Records a program's NumPy arrays."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from inspector import _native
from inspector.engine.journal import JOURNAL, printable
from inspector.engine.owner import Owner, create_owner
from inspector.runtimes.observing import recording, stacks


@functools.cache
def _owner() -> Owner:
    """One for the process, because arrays outlive any recording."""
    return create_owner("NumPy", _native.numpy_backend(), runtime="numpy")


def _mark_site(is_before: int) -> None:
    """Called on both sides of each array's booking. Inside a runtime's call the site stays."""
    JOURNAL.set_site(printable(stacks.stack()) if is_before else stacks.located_at.site)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    names = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")
    core = next(sys.modules[name] for name in names if name in sys.modules)
    mark = _mark_site if recording.current.takes_stacks else None
    _native.numpy_observe(core._ARRAY_API, _owner(), mark)
    try:
        yield
    finally:
        _native.numpy_stop_observing()
