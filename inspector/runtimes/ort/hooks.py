"""Records the sessions of the user's own program."""

import contextlib
from collections.abc import Iterator
from typing import Any

import onnxruntime as ort

from inspector.engine import journal
from inspector.engine.owner import Owner, create_owner
from inspector.runtimes import calls
from inspector.runtimes.ort import sessions
from inspector.trace.info import Note
from inspector.trace.vocabulary import Evidence


def _make_owner(name: str, has_arena: bool) -> Owner:
    journal.describe(evidence=Evidence.REAL_RUNTIME)
    journal.note(Note(versions={"ONNX Runtime": ort.__version__}))
    return create_owner(name, sessions.default_backend(has_arena, {}), runtime="onnxruntime")


def _run(owner: Owner, feed: Any) -> sessions.Context:
    shapes = {}
    for name, value in feed.items() if isinstance(feed, dict) else ():
        with contextlib.suppress(Exception):  # a list, a map or a sequence has none
            shapes[name] = tuple(value.shape() if callable(value.shape) else value.shape)
    return calls.inference(owner, shapes)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    program = calls.program
    watch = sessions.Watch(_make_owner, calls.step, _run, profiles=program.folder)
    with sessions.watching(watch):
        program.before_stop.append(lambda: watch.wind_up(program.ends_at_exit))
        yield
