"""Looks for holders, and tells the reader of the largest."""

import contextlib
import sys
import time
from collections.abc import Iterator
from types import FunctionType, ModuleType, TracebackType
from typing import Any

from inspector.capture.probe.holders import objects
from inspector.capture.probe.holders.objects import Part
from inspector.capture.probe.holders.stillness import NoCollections, NoOtherThreads
from inspector.capture.probe.holders.tally import Step, Tally
from inspector.capture.probe.holders.walk import Walk
from inspector.engine import journal
from inspector.runtimes.observing import recording
from inspector.system.python_files import OUR_FOLDER, is_library

# Of CPU time, for the program's own modules. Libraries get a tenth as much again.
_SECONDS_AT_THE_END, _SECONDS_AT_A_SAVE = 1.0, 0.1
_MOST_HOLDERS, _LEAST_BYTES = 32, 256 << 10
_MOST_FRAMES = 8192  # reading one takes about 1 KiB of the program's memory
_MANY = 5  # a container with this many holders inside it is the holder of them all
_PLAIN = set(map(id, (FunctionType, str, int, tuple, frozenset, classmethod, staticmethod)))
_OPTIMISED = 1  # among a code object's flags: it is a function's
_SourceLoader = sys.modules["_frozen_importlib_external"].SourceFileLoader


def _namespaces() -> list[tuple[str, dict[str, Any]]]:
    """Each module's file and variables. One that defines a name comes before its importers."""
    found = []
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            variables = vars(ModuleType)["__dict__"].__get__(module)
            path, loader = variables.get("__file__"), variables.get("__loader__")
            if type(loader) is _SourceLoader:  # a script loses its `__file__` when it ends
                path = path or loader.path
            found.append((path if type(path) is str else "", variables))
    return sorted(found, key=lambda entry: entry[1].get("__name__") == "__main__")


def _frames() -> Iterator[Any]:
    """Those that are running, and those that an exception which ends the program still keeps."""
    # This function's own frame is among them. Left in a variable, it would keep itself and the
    # program's objects alive until the next collection.
    waiting: list[Any] = list(sys._current_frames().values())
    for _ in range(_MOST_FRAMES):  # the oldest thread comes first
        if waiting and (frame := waiting.pop()) is not None:
            waiting.append(frame.f_back)
            yield frame
    traceback = vars(sys).get("last_traceback")
    while type(traceback) is TracebackType:
        yield traceback.tb_frame
        traceback = traceback.tb_next


def _is_programs_function(frame: Any) -> bool:
    code = frame.f_code
    return bool(code.co_flags & _OPTIMISED) and not code.co_filename.startswith(OUR_FOLDER)


def _of_library(variables: Any) -> Iterator[Part]:
    """Its mutable objects, and those of its classes. There is no time for its functions."""
    for name, value in objects.named("", variables):
        parts = objects.class_parts(value) if issubclass(type(value), type) else [("", value)]
        for label, each in parts:
            is_plain = id(type(each)) in _PLAIN or issubclass(type(each), type)
            if not is_plain and not (label or name).endswith("__"):
                yield name + label, each


def _walk(seconds: float) -> Walk:
    namespaces = _namespaces()
    walk = Walk(recording.current, [sys.modules, *(variables for _, variables in namespaces)])
    deadline, others = time.thread_time() + seconds, []
    for path, variables in namespaces:
        if path.startswith(OUR_FOLDER):
            continue
        if variables.get("__name__") == "__main__" or (path and not is_library(path)):
            walk.start_at(path.rpartition("/")[2], objects.named("", variables))
        elif path:
            others.append((path, _of_library(variables)))
    for frame in filter(_is_programs_function, _frames()):
        path, parts = frame.f_code.co_filename, objects.frame_parts(frame)
        if is_library(path):
            others.append((path, iter(parts)))
        else:
            walk.start_at(path.rpartition("/")[2], parts)
    walk.run(deadline)
    deadline = time.thread_time() + seconds / 10
    # An application that is installed as a package is the last to finish its imports.
    while others and time.thread_time() < deadline:
        path, found = others.pop()
        walk.start_at(path.rpartition("/")[2], found)
        walk.run(deadline)
    return walk


def _joined(tallies: list[Tally]) -> list[Tally]:
    """Gives many inner containers back to the outer one, which is then the one that grows."""
    inside: dict[int, list[Tally]] = {}
    for tally in reversed(tallies):  # the inner ones were met later
        inner = inside.pop(id(tally), [])
        if len(inner) >= _MANY:
            for each in inner:
                tally.absorb(each)
            if tally.bound is None and all(each.bound is not None for each in inner):
                tally.length = sum(each.length for each in inner)
                tally.bound = sum(each.bound or 0 for each in inner)
            inner = []
        inside.setdefault(id(tally.outer), []).extend([tally, *inner])
    return inside.get(id(None), [])


def _names(walk: Walk, step: Step) -> dict[str, str]:
    kind, name = walk.class_of(step.value).name, ""
    while step.parent is not None:
        parent = step.parent.value
        name = (step.label or walk.class_of(parent).label_of(parent, step.value)) + name
        step = step.parent
        kind = kind if name else walk.class_of(parent).name  # as for the list inside a SimpleQueue
    return {"name": name, "kind": kind, "file": step.label or ""}


def _holders(seconds: float) -> list[dict[str, Any]]:
    walk = _walk(seconds)
    found = [
        t for t in _joined(walk.tallies) if t.allocations or t.models or t.bytes >= _LEAST_BYTES
    ]
    found.sort(key=lambda tally: (-sum(tally.models.values()), -tally.bytes))
    return [_names(walk, tally.step) | tally.fields() for tally in found[:_MOST_HOLDERS]]


def note_holders(goes_on: bool = False) -> None:
    """A program that goes on is paused for the search, which is therefore shorter."""
    if not journal.is_recording():
        return
    with NoCollections():
        try:
            with NoOtherThreads() if goes_on else contextlib.nullcontext():
                found = _holders(_SECONDS_AT_A_SAVE if goes_on else _SECONDS_AT_THE_END)
        except Exception as error:  # it meets any object, and must never fail the program
            journal.remark(f"The search for holders failed with {type(error).__name__}.")
        else:
            journal.note(holders=found)
