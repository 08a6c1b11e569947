"""Gives each builder and runtime of the user's own program an owner."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from inspector.engine import journal
from inspector.errors import first_line
from inspector.runtimes.observing import patching, phases
from inspector.runtimes.tensorrt import attachment, bindings, triggers

_MARK = "_allocscope_observed"
_TARGETS = ("Builder", "Runtime")
_BUILDS = ("build_serialized_network", "build_serialized_network_to_stream")


def _give_owner(trt: Any, target: object) -> None:
    if not journal.is_recording():
        return
    try:
        journal.note(versions={"TensorRT": trt.__version__})
        link = attachment.OwnerLink(bindings.api_line(bindings.lines_of(trt)[0]))
        link.is_automatic = True
        link.open()
        try:
            attachment.attach(link, target)
        finally:
            attachment.after_destruction(target, link.native.dispose)
    except Exception as error:  # the program must run on, with TensorRT's own allocator
        journal.unobserved(f"TensorRT's memory was not observed: {first_line(error)}")


def _observed_target(trt: Any, base: Any) -> type:
    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        base.__init__(self, *args, **kwargs)
        _give_owner(trt, self)

    def __setattr__(self: Any, name: str, value: object) -> None:
        current = attachment.of(self) if name == "gpu_allocator" else None
        if current and current.link.is_automatic and value is None:
            return  # the program asks for the default allocator, and ours stands in for that
        base.__setattr__(self, name, value)
        if name != "gpu_allocator" or value is None or (current and value is current.allocator):
            return
        if current:
            current.end(is_replaced=True)
        if type(value).__name__ != bindings.CLASS_NAME:
            journal.unobserved(
                "The program set a TensorRT allocator of its own, whose memory was not observed."
            )

    def phased(name: str) -> Any:
        @functools.wraps(getattr(base, name))
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            link = current.link if (current := attachment.of(self)) else None
            if link and link.is_automatic and link.allocator.serves_another_device():
                _give_owner(trt, self)  # an owner's bytes are all on one device
            with phases.step("build" if name.startswith("build") else "create"):
                return getattr(base, name)(self, *args, **kwargs)

        return method

    def load_runtime(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The runtime of a lean library, which loads engines by itself."""
        if (loaded := base.load_runtime(self, *args, **kwargs)) is not None:
            _give_owner(trt, loaded)
        return loaded

    members = {n: phased(n) for n in (*attachment.ENGINE_MAKERS, *_BUILDS) if hasattr(base, n)}
    if hasattr(base, "load_runtime"):
        members["load_runtime"] = functools.wraps(base.load_runtime)(load_runtime)
    members |= {"__init__": __init__, "__setattr__": __setattr__}
    members |= {"__module__": base.__module__, "__doc__": base.__doc__, _MARK: True}
    # TensorRT's own only warns that it is deprecated, and only a subclass would call it.
    members["__del__"] = lambda self: None
    return type(base.__name__, (base,), members)


def _input_shapes(context: Any) -> dict[str, tuple[int, ...]]:
    try:
        engine = context.engine
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        inputs = (name for name in names if engine.get_tensor_mode(name).name == "INPUT")
        return {name: tuple(context.get_tensor_shape(name)) for name in inputs}
    except Exception:  # it is no context, or a shape is not set: TensorRT's call will say so
        return {}


def _observed_execute(original: Any) -> Any:
    @functools.wraps(original)
    def execute(*args: Any, **kwargs: Any) -> Any:
        with phases.inference(None, _input_shapes(args[0]) if args else {}):
            return original(*args, **kwargs)

    setattr(execute, _MARK, True)
    return execute


def _restore_copies(trt: Any) -> None:
    """`tensorrt` copies its names from `tensorrt_bindings`, whose classes are ours by then."""
    for name in _TARGETS:
        target = getattr(trt, name, None)
        if target is not None and _MARK in vars(target):
            setattr(trt, name, target.__base__)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Observes each TensorRT module that is loaded and is not observed yet."""
    with contextlib.ExitStack() as stack:

        def replace(holder: Any, name: str, wrap: Any) -> None:
            original = getattr(holder, name, None)
            if original is not None and not hasattr(original, _MARK):
                stack.enter_context(patching.replaced(holder, name, wrap(original)))

        for trt in filter(None, map(sys.modules.get, triggers.MODULES)):
            stack.callback(_restore_copies, trt)
            for name in _TARGETS:
                replace(trt, name, functools.partial(_observed_target, trt))
            for name in ("execute_v2", "execute_async_v2", "execute_async_v3"):
                replace(getattr(trt, "IExecutionContext", None), name, _observed_execute)
        yield
