"""Records the sessions of the user's own program."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import onnxruntime as ort

from inspector.engine import journal
from inspector.engine.owner import Owner, create_owner
from inspector.runtimes.observing import phases, recording
from inspector.runtimes.ort import sessions
from inspector.trace.vocabulary import Evidence


def _step(name: str) -> sessions.Context:
    journal.describe(evidence=Evidence.REAL_RUNTIME)
    journal.note(versions={"ONNX Runtime": ort.__version__})
    return phases.step(name)


def _make_owner(name: str, has_arena: bool) -> Owner:
    return create_owner(name, sessions.default_backend(has_arena, {}), runtime="onnxruntime")


def _run(owner: Owner, feed: Any) -> sessions.Context:
    shapes = {}
    for name, value in feed.items() if isinstance(feed, dict) else ():
        with contextlib.suppress(Exception):  # a list, a map or a sequence has none
            shape = value if isinstance(value, sessions.BoundShape) else value.shape
            shapes[name] = tuple(shape() if callable(shape) else shape)
    return phases.inference(owner, shapes)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    program = recording.current
    # In the collector's eyes, an instance refers to its class.
    if not program.supervised and any(
        issubclass(type(each), ort.InferenceSession)
        for each in gc.get_referrers(ort.InferenceSession)
    ):
        journal.remark(
            "The runs of ONNX Runtime sessions that are older than the recording are not seen. "
            "Create them inside the block."
        )
    watch = sessions.Watch(_make_owner, _step, _run, profiles=program.folder)
    with sessions.watching(watch):
        program.before_stop.append(lambda: watch.finish(program.supervised))
        yield
