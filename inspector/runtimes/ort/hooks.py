"""Records the sessions of the user's own program."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import onnxruntime as ort
from onnxruntime.capi import _pybind_state as extension

from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.runtimes.observing import phases, recording
from inspector.runtimes.ort import sessions


def _shapes(feed: Any) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for name, value in feed.items() if isinstance(feed, dict) else ():
        with contextlib.suppress(Exception):  # a list, a map or a sequence has none
            shape = value if isinstance(value, sessions.BoundShape) else value.shape
            shapes[name] = tuple(shape() if callable(shape) else shape)
    return shapes


def _addresses(values: Any) -> list[int]:
    each = (values[at] for at in range(len(values)))
    return [value.data_ptr() for value in each if value.has_value() and value.is_tensor()]


class _ProgramWatch(sessions.Watch):
    def phase(self, name: str) -> sessions.Context:
        return phases.step(name)

    def run(self, owner: Owner, feed: Any) -> sessions.Context:
        return phases.inference(owner, _shapes(feed))


def _has_older_sessions() -> bool:
    # In the collector's eyes, an instance refers to its class.
    referrers = gc.get_referrers(ort.InferenceSession)
    return any(issubclass(type(each), ort.InferenceSession) for each in referrers)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    program = recording.current
    program.model_of[sessions.ObservedSession] = lambda session: vars(session).get("_name", "")
    program.addresses_of[extension.OrtValue] = lambda value: _addresses([value])
    outputs_of = extension.SessionIOBinding.get_outputs
    program.addresses_of[extension.SessionIOBinding] = lambda it: _addresses(outputs_of(it))
    if not program.supervised and _has_older_sessions():
        journal.remark(
            "The runs of ONNX Runtime sessions that are older than the recording are not seen. "
            "Create them inside the block."
        )
    with sessions.watching(_ProgramWatch()):
        yield
