"""MNN's extension: its allocations, and what is known of the layout of its objects.

Nothing here or elsewhere imports `MNN.tools`, which installs a logging client and reports to it.
"""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator

import _mnncengine
import MNN

from inspector.engine import journal
from inspector.engine.library import Checked, function
from inspector.engine.owner import Owner
from inspector.errors import InputError
from inspector.trace.vocabulary import Metric

MEMORY, RESIZE_STATUS = 0, 3  # of getSessionInfo
_KNOWN_SERIES = "3.6"
_ADVICE = f"Install a version that Allocscope knows: pip install 'MNN=={_KNOWN_SERIES}.*'"
_OBJECT_SIZES = {
    _mnncengine.Interpreter: 32,
    _mnncengine.Session: 32,
    _mnncengine.Tensor: 32,
    _mnncengine._expr.Var: 32,
    _mnncengine._nn._Module: 24,
}
_NATIVE_AT, _IS_OWNER_AT = 16, 24  # in such an object
_HOST_AT = 16  # in a native tensor


@function("mnn_intercept")
def _intercept(path: bytes) -> Checked: ...


@function("mnn_open_library")
def _open_library(path: bytes) -> Checked: ...


@function("mnn_route_to")
def _route_to(owner: Owner | None) -> Checked: ...


@function("mnn_tensor_of")
def _tensor_of(variable: int) -> int: ...


def version() -> str:
    return str(MNN.version())


def connect() -> None:
    try:
        _intercept(os.fsencode(_mnncengine.__file__))
    except RuntimeError as error:
        raise InputError(f"MNN {version()} cannot be recorded: {error}. {_ADVICE}") from None


@functools.cache
def layout_problem() -> str:
    """Says why native code cannot read MNN's objects. It is empty if it can."""
    is_known = version().startswith(f"{_KNOWN_SERIES}.")
    if not is_known or any(kind.__basicsize__ != size for kind, size in _OBJECT_SIZES.items()):
        return f"the layout of MNN {version()}'s objects is unknown. {_ADVICE}"
    try:
        _open_library(os.fsencode(_mnncengine.__file__))
    except RuntimeError as error:
        return f"MNN {version()} is built differently: {error}. {_ADVICE}"
    return ""


def _pointer(address: int, offset: int = 0) -> int:
    return address and ctypes.c_size_t.from_address(address + offset).value


def addresses_of_variable(value: object) -> list[int]:
    variable = 0 if layout_problem() else _pointer(_pointer(id(value), _NATIVE_AT))
    return [_pointer(_tensor_of(variable), _HOST_AT)] if variable else []


def addresses_of_tensor(value: object) -> list[int]:
    """A session's input or output keeps nothing alive, and its tensor may be gone."""
    if layout_problem() or not ctypes.c_int.from_address(id(value) + _IS_OWNER_AT).value:
        return []
    return [_pointer(_pointer(id(value), _NATIVE_AT), _HOST_AT)]


@contextlib.contextmanager
def routed_to(owner: Owner) -> Iterator[None]:
    """All that MNN allocates inside, on any thread, comes from `owner`."""
    _route_to(owner)
    try:
        yield
    finally:
        _route_to(None)


def record_figure(mebibytes: float) -> None:
    journal.sample(Metric.RUNTIME_FIGURE, 0, round(mebibytes * 2**20))
