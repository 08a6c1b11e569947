"""Puts an owner where ONNX Runtime looks for an allocator while it creates a session."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from inspector.engine.backends import Backend
from inspector.engine.library import Checked, function
from inspector.engine.owner import Owner
from inspector.errors import InputError

OLDEST = (1, 23)
# There is one environment, and a session keeps whatever is registered as it is created.
_LOCK = threading.RLock()


@function("ort_is_connected")
def _is_connected() -> bool: ...


@function("ort_new_arena")
def new_arena(config: str) -> Backend: ...


@function("ort_new_plain_backend")
def new_plain_backend() -> Backend: ...


@function("ort_shared_owner")
def _shared_owner() -> Owner | None: ...


@function("ort_register")
def _register(owner: Owner | None) -> Checked: ...


def connect(ort: Any) -> None:
    if tuple(int(part) for part in ort.__version__.split(".")[:2]) < OLDEST:
        raise InputError(
            f"ONNX Runtime {ort.__version__} is too old to take an allocator from Python. "
            "Allocscope needs 1.23 or later: pip install --upgrade onnxruntime"
        )
    if not _is_connected():
        ort.SessionOptions().register_custom_ops_library("liballocscope.so")


@contextlib.contextmanager
def registered(make_owner: Callable[[], Owner], joins: bool) -> Iterator[tuple[Owner, bool]]:
    """Gives the owner that a session created inside will use, and whether it is a shared one.

    A session `joins` if the program itself asked for the environment's allocator.
    """
    with _LOCK:
        shared = _shared_owner()
        try:
            owner = shared if joins and shared is not None else make_owner()
            _register(owner)
            yield owner, owner == shared
        finally:
            _register(shared)
