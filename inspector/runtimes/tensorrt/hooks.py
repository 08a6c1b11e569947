"""Gives each builder and runtime of the user's own program an owner."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from inspector.engine import journal
from inspector.errors import InputError
from inspector.runtimes.observing import patching, phases
from inspector.runtimes.tensorrt import RUNTIME, attachment, bindings
from inspector.runtimes.tensorrt.gpu_owner import GpuAllocatorOwner

_MARK = "_allocscope_observed"
_TARGETS = ("Builder", "Runtime")


def _observed_target(trt: Any, base: Any) -> type:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        base.__init__(self, *args, **kwargs)
        if not journal.is_recording():
            return
        journal.note(versions={"TensorRT": trt.__version__})
        try:
            owner = GpuAllocatorOwner(bindings.lines_of(trt)[0])
            owner.attach(self)
        except InputError as error:
            journal.remark(f"TensorRT's memory is not seen: {error}")
        else:
            attachment.after_destruction(self, owner.dispose)

    def __setattr__(self: Any, name: str, value: object) -> None:
        is_ours = value is None or type(value).__name__ == bindings.CLASS_NAME
        if name == "gpu_allocator" and not is_ours:
            attachment.detach_from(self)
            journal.remark("The program set a TensorRT allocator of its own, which is not seen.")
        base.__setattr__(self, name, value)

    def phased(name: str) -> Any:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            theirs = functools.partial(getattr(base, name), self, *args, **kwargs)
            with phases.step("build" if name.startswith("build") else "create"):
                is_engine = name in attachment.ENGINE_MAKERS
                return attachment.make_engine(self, theirs) if is_engine else theirs()

        return method

    names = (*attachment.ENGINE_MAKERS, "build_serialized_network")
    members = {name: phased(name) for name in names if hasattr(base, name)}
    members |= {"__init__": __init__, "__setattr__": __setattr__, "__module__": base.__module__}
    # TensorRT's own only warns that it is deprecated, and only a subclass would call it.
    members["__del__"] = lambda self: None
    return type(base.__name__, (base,), members | {_MARK: True})


def _observed_execute(theirs: Any) -> Any:
    def execute(context: Any, *args: Any, **kwargs: Any) -> Any:
        engine = context.engine
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        inputs = (name for name in names if engine.get_tensor_mode(name).name == "INPUT")
        with phases.inference(None, {n: tuple(context.get_tensor_shape(n)) for n in inputs}):
            return theirs(context, *args, **kwargs)

    setattr(execute, _MARK, True)
    return execute


def _restore_copies(trt: Any) -> None:
    """`tensorrt` copies its names from `tensorrt_bindings`, which is watched by then."""
    for name in _TARGETS:
        target = getattr(trt, name, None)
        if target is not None and _MARK in vars(target):
            setattr(trt, name, target.__base__)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """For each TensorRT module that is loaded and is not watched yet."""
    with contextlib.ExitStack() as stack:

        def replace(holder: Any, name: str, wrap: Any) -> None:
            theirs = getattr(holder, name, None)
            if theirs is not None and not hasattr(theirs, _MARK):
                stack.enter_context(patching.replaced(holder, name, wrap(theirs)))

        for trt in filter(None, map(sys.modules.get, RUNTIME.hooked)):
            stack.callback(_restore_copies, trt)
            for name in _TARGETS:
                replace(trt, name, functools.partial(_observed_target, trt))
            for name in ("execute_v2", "execute_async_v2", "execute_async_v3"):
                replace(getattr(trt, "IExecutionContext", None), name, _observed_execute)
        yield
