"""Where in the user's own program a call into a runtime came from."""

import _thread
import contextlib
import itertools
import sys
from collections.abc import Iterator
from types import FrameType

from inspector.engine import journal
from inspector.runtimes.observing import recording
from inspector.system.python_files import OUR_FOLDER, is_library

_NOT_THE_PROGRAM = {
    *("_allocscope", "sitecustomize", "contextlib", "runpy"),
    *("importlib", "_frozen_importlib", "_frozen_importlib_external"),
    *("onnxruntime", "MNN", "cupy", "numpy"),
}
_MOST_FRAMES = 64


def _frames() -> Iterator[FrameType]:
    """The frames of the program and of the libraries that it calls, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package, code = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code
        if package not in _NOT_THE_PROGRAM and not code.co_filename.startswith(OUR_FOLDER):
            yield frame
        frame = frame.f_back


def _describe(frame: FrameType) -> str:
    code = frame.f_code
    return f"{code.co_filename.rpartition('/')[2]}:{frame.f_lineno} in {code.co_name}"


def calling_line() -> str:
    """The innermost line of the program's own, or of a library if the stack has no other."""
    innermost = None
    for frame in _frames():
        if not is_library(frame.f_code.co_filename):
            return _describe(frame)
        innermost = innermost or frame
    return _describe(innermost) if innermost else ""


def stack() -> str:
    """One frame a line, outermost first."""
    frames = list(itertools.islice(_frames(), _MOST_FRAMES))
    return "\n".join(map(_describe, reversed(frames)))


class _Location(_thread._local):
    site = ""


located_at = _Location()


@contextlib.contextmanager
def located() -> Iterator[None]:
    """Makes the caller's stack the site of allocations in the block, if stacks were asked for.

    The stack cannot change during a native call, so it is taken once, and each allocation in the
    call then gets it without Python.
    """
    if not recording.current.takes_stacks:
        yield
        return
    outer = locate(stack())
    try:
        yield
    finally:
        locate(outer)


def locate(site: str) -> str:
    """Sets this thread's site, and returns the one before."""
    outer, located_at.site = located_at.site, site
    journal.set_site(site)
    return outer
