"""Turns PyTorch's stack frames into sites: text with one frame on each line, outermost first."""

import functools
import re
from enum import Enum, auto

from msgspec import Struct

from inspector.trace.builder import TraceBuilder
from inspector.trace.torch.contents import EntryLimit

MOST_TEXT = 1 << 30
_MOST_FRAMES = 64
_MOST_NAME = 120
_PYTHON_FILE = re.compile(r"\.(py|pyx|ipynb)$|^<")
_TORCH_FILE = re.compile(r"(-packages|pytorch)/torch/|^torch/|/(contextlib|runpy)\.py$")
_INTERNAL_FUNCTION = re.compile(
    r"unwind|CapturedTraceback|gather_with_cpp|Allocator|^c10::|^at::(detail|_ops)::|^_?Py|^std::"
    r"|^_*(start|clone|libc)|^execute_native|^\?*$|^0x|wrapper_|structured_|create_out"
)


class _Frame(Struct, frozen=True, gc=False):
    filename: str = ""
    line: int = 0
    name: str = ""


class _Origin(Enum):
    PROGRAM = auto()
    TORCH = auto()
    NATIVE = auto()
    INTERNAL = auto()


def one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:_MOST_NAME])


def _describe(frame: _Frame) -> tuple[_Origin, str]:
    path, name = frame.filename[-1000:].replace("\\", "/"), one_line(frame.name)
    if _PYTHON_FILE.search(path):
        origin = _Origin.TORCH if _TORCH_FILE.search(path) else _Origin.PROGRAM
        return origin, f"{one_line(path.rpartition('/')[2])}:{frame.line} in {name}"
    name = name.replace("(anonymous namespace)::", "").partition("(")[0]
    return _Origin.INTERNAL if _INTERNAL_FUNCTION.search(name) else _Origin.NATIVE, name


class Stacks:
    def __init__(self, builder: TraceBuilder, limit: EntryLimit) -> None:
        self._builder, self._limit = builder, limit
        self._describe = functools.cache(_describe)
        self._known: dict[int, int] = {}  # by id(), since PyTorch reuses the list for equal stacks
        self._text = 0

    def site(self, frames: object) -> int:
        """The number of the site's text among the trace's strings, or 0 if there is no stack."""
        if not frames:
            return 0
        if id(frames) not in self._known:
            text, count = "\n".join(reversed(self._lines(frames))), len(self._builder.strings)
            self._known[id(frames)] = self._builder.intern(text)
            self._text += len(text) * (len(self._builder.strings) - count)
            if self._text > MOST_TEXT:
                raise ValueError("it is beyond the limit of 1 GiB of text")
        return self._known[id(frames)]

    def _lines(self, frames: object) -> list[str]:
        """The program's own frames, and PyTorch's innermost Python frame.

        A stack with no Python frame, as on the autograd thread, gives its C++ frames instead.
        """
        described = [self._describe(f) for f in self._limit.entries(frames, _Frame, "frames")]
        python = [entry for entry in described if entry[0] in (_Origin.PROGRAM, _Origin.TORCH)]
        lines = [line for _, line in python[:1]]
        lines += [line for origin, line in python[1:] if origin == _Origin.PROGRAM]
        lines = lines or [line for origin, line in described if origin == _Origin.NATIVE]
        return lines[:_MOST_FRAMES]
