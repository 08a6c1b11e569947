"""Makes native owners and reads their state."""

import functools
import operator
import weakref
from collections.abc import Callable

import msgspec

from inspector import _native
from inspector.engine.journal import printable
from inspector.engine.policy import Policy, ask
from inspector.errors import AllocationError, InputError, first_line
from inspector.trace.state import OwnerInfo, OwnerState

Owner = _native.Owner


def _make_backend(name: str, pool: str, budget: int) -> _native.Backend:
    device = _native.device_in(name, "cupy")
    if device is None:
        return _native.make_backend(name, pool, budget)
    if _native.cuda_device_count() == 0:
        raise RuntimeError(
            "there is no NVIDIA driver or no CUDA device; host and virtual need no GPU"
        )
    try:
        from inspector.engine.cupy_backend import PrivatePool
    except ImportError as error:
        raise RuntimeError(
            f"CuPy does not import ({first_line(error)}); use the backend cuda, or "
            "pip install cupy-cuda13x (cupy-cuda12x for CUDA 12)"
        ) from None
    return _native.make_cupy_backend(PrivatePool(device), device, True, pool, budget)


def create_owner(
    name: str,
    backend: "str | _native.Backend" = "host",
    *,
    pool: str = "",
    runtime: str = "",
    line: int = 0,
    policy: Policy | None = None,
) -> Owner:
    policy = policy or Policy()
    if isinstance(backend, str):
        try:
            backend = _make_backend(backend, pool, policy.budget or 0)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"Cannot use the backend {backend!r}: {error}.") from None
    return Owner.create(
        backend,
        printable(name),
        runtime,
        line,
        policy.budget or 0,
        policy.largest_request or 0,
        policy.fail_at or 0,
        None if policy.handler is None else functools.partial(ask, policy.handler),
    )


def info_of(owner: Owner) -> OwnerInfo:
    return msgspec.json.decode(owner.description, type=OwnerInfo)


def state_of(owner: Owner) -> OwnerState:
    return OwnerState.of(info_of(owner), owner.counters(), owner.diagnostic)


def unsigned(name: str, value: int, bits: int = 64) -> int:
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"The {name} must be from 0 to 2**{bits} - 1, not {number}.")
    return number


def allocate(owner: Owner, size: int, alignment: int = 64) -> int:
    address, status = owner.allocate(unsigned("size", size), alignment)
    if status:
        raise AllocationError(f"A request for {size:,} bytes was refused: {_native.last_error()}.")
    return address


def when_collected(holder: object, action: Callable[[], object]) -> "weakref.finalize[[], object]":
    """Runs `action` once: when called, or when `holder` dies.

    Not at interpreter exit, when the holder may still be in use.
    """
    finaliser = weakref.finalize(holder, action)
    finaliser.atexit = False
    return finaliser
