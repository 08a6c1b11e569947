"""An owner set on a runtime or a builder, and the leases that engines inherit from that."""

import functools
import itertools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from inspector.engine import journal
from inspector.engine.backends import cuda_device_count
from inspector.engine.owner import Owner, when_collected
from inspector.engine.policy import Handler
from inspector.errors import AttachmentError, DisposedError, InputError
from inspector.runtimes.tensorrt import bindings
from inspector.runtimes.tensorrt.allocator import GpuAllocator, refuse_inside_callback
from inspector.runtimes.tensorrt.scripted import ScriptedTarget, StandIn
from inspector.trace.vocabulary import ApiLine, AttachmentTarget, Borrower, Evidence

ENGINE_MAKERS = ("deserialize_cuda_engine", "build_engine_with_config", "build_engine")
# Finalisers take this lock at any moment, so nothing that holds it waits for a callback.
_LOCK = threading.RLock()
_BY_TARGET: dict[int, "Attachment"] = {}


class Core:
    """What an owner shares with its borrowers, which may outlive its Python object."""

    native: Owner
    allocator: GpuAllocator

    def __init__(self, line: ApiLine, handler: Handler | None) -> None:
        self.line, self.handler = line, handler
        self.attachment: Attachment | None = None
        self.engine_numbers = itertools.count(1)


def after_destruction(borrower: object, action: Callable[[], object]) -> None:
    if isinstance(borrower, StandIn):
        borrower._usage.afterwards.append(action)
    else:  # NVIDIA's bindings run the native destructor before they clear weak references
        when_collected(borrower, action)


def _module_of(target: object) -> Any:
    for kind in type(target).__mro__:
        for name in (kind.__module__.partition(".")[0], kind.__module__):
            if hasattr(module := sys.modules.get(name), "IGpuAllocator"):
                return module
    raise TypeError(f"An owner attaches to a TensorRT runtime or builder, not to {target!r}.")


def _allocator_for(core: Core, target: object) -> Any:
    """What to set on the target, once it is known that it can take it."""
    if isinstance(target, ScriptedTarget):
        target._check_alive()
        bindings.check_line(core.line, (target.line,), f"the {target._noun}")
        return core.native
    module = _module_of(target)
    made = bindings.allocator_object(module, core.line, core.allocator, core)
    has_gpu, backend = cuda_device_count() > 0, core.native.backend_name
    if has_gpu and backend in ("host", "virtual"):
        raise InputError(
            f"TensorRT needs device memory, which the {backend} backend does not give."
        )
    if not has_gpu and not bindings.is_rtx(module) and hasattr(module, "__file__"):
        raise InputError(
            "There is no CUDA device, so this TensorRT object is empty inside, "
            "and setting an allocator on it would crash."
        )
    journal.describe(evidence=Evidence.REAL_RUNTIME)
    return made


def _set_allocator(target: Any, allocator: object) -> None:
    if isinstance(target, ScriptedTarget):
        target._usage.allocator = allocator  # type: ignore[assignment]
    else:
        target.gpu_allocator = allocator


class Attachment:
    """It lasts until detach, or until the target is gone, and does not keep the target alive."""

    def __init__(self, core: Core, target: object, allocator: object, lease: int) -> None:
        self.core, self.allocator, self.lease = core, allocator, lease
        self.target, self._key = weakref.ref(target), id(target)
        core.attachment = _BY_TARGET[self._key] = self
        ended = weakref.WeakMethod(self.end)
        after_destruction(target, lambda: (end := ended()) and end(waits=False))

    def end(self, waits: bool = True) -> None:
        core = self.core
        with _LOCK:
            if _BY_TARGET.get(self._key) is not self or _BY_TARGET.pop(self._key, None) is None:
                return
            if (target := self.target()) is not None:
                _set_allocator(target, None)
            core.allocator.detach()
            core.attachment = None
        if waits:
            core.allocator.drain()
        core.native.end_lease(self.lease)


def attach(core: Core, target: Any) -> "TargetProxy":
    refuse_inside_callback("attach")
    target = target._unwrapped() if isinstance(target, TargetProxy) else target
    allocator = _allocator_for(core, target)
    kind = Borrower.RUNTIME if hasattr(target, ENGINE_MAKERS[0]) else Borrower.BUILDER
    if kind == Borrower.BUILDER and not any(
        hasattr(target, name) for name in ("create_network", *ENGINE_MAKERS)
    ):
        raise TypeError(f"An owner attaches to a TensorRT runtime or builder, not to {target!r}.")
    while True:
        with _LOCK:
            other = _BY_TARGET.get(id(target))
            if core.native.is_disposed:
                raise DisposedError("This owner is disposed, so it takes no new target.")
            if other is not None and other.core is core:
                return TargetProxy(target)
            if attached_to := AttachmentTarget(core.allocator.attachment_target()):
                raise AttachmentError(
                    f"This owner is attached to a {attached_to.label} already, and "
                    "has one target at a time. Detach it first."
                )
            if other is None:
                lease = core.allocator.attach(kind, kind.label)
                if not lease:  # disposed a moment ago, by another thread
                    continue
                attachment = Attachment(core, target, allocator, lease)
                break
        other.end()
    try:
        with _LOCK:
            if core.attachment is attachment:
                _set_allocator(target, allocator)
    except BaseException:
        attachment.target = weakref.ref(set())  # it would not take None either
        attachment.end()
        raise
    return TargetProxy(target)


def detach_from(target: object) -> None:
    if attachment := _BY_TARGET.get(id(target)):
        attachment.end()


def make_engine(target: object, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls one of a target's ENGINE_MAKERS, and gives the engine a lease of its own."""
    with _LOCK:
        attachment = _BY_TARGET.get(id(target))
        if attachment is not None:
            # Taken first, because the engine allocates while it is made.
            native, name = attachment.core.native, f"engine {next(attachment.core.engine_numbers)}"
            lease = native.begin_lease(Borrower.ENGINE, name, attachment.lease)
    if attachment is None:
        return method(*args, **kwargs)

    def end_lease(_kept: object = attachment) -> None:  # the engine still calls its allocator
        native.end_lease(lease)

    engine = None
    try:
        engine = method(*args, **kwargs)
    finally:
        if engine is None:
            end_lease()
        else:
            after_destruction(engine, end_lease)
    return engine


class TargetProxy:
    """A runtime or builder whose engines each hold a lease on the owner that it has."""

    _target: Any

    def __init__(self, target: object) -> None:
        object.__setattr__(self, "_target", target)

    def _unwrapped(self) -> Any:
        if self._target is None:
            raise DisposedError("This target is disposed.")
        return self._target

    def __getattr__(self, name: str) -> Any:
        target = self._unwrapped()
        member = getattr(target, name)
        return functools.partial(make_engine, target, member) if name in ENGINE_MAKERS else member

    def __setattr__(self, name: str, value: object) -> None:
        if name == "gpu_allocator":
            raise AttachmentError("Use an owner's attach or detach to change the allocator.")
        setattr(self._unwrapped(), name, value)

    @property
    def is_disposed(self) -> bool:
        return self._target is None or bool(getattr(self._target, "is_disposed", False))

    def dispose(self) -> None:
        """Detaches the owner and lets go of the target. Its engines keep their leases."""
        refuse_inside_callback("dispose of a target")
        target = self._target
        object.__setattr__(self, "_target", None)
        detach_from(target)
        if isinstance(target, ScriptedTarget):
            target.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dispose()
