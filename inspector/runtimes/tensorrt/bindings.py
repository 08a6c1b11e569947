"""Allocator objects for NVIDIA's Python bindings, which take only subclasses of their own."""

import functools
import warnings
from typing import Any

from inspector.errors import InputError, choose
from inspector.runtimes.tensorrt.allocator import GpuAllocator
from inspector.trace.vocabulary import ApiLine

CLASS_NAME = "AllocscopeAllocator"


def api_line(value: object) -> ApiLine:
    return ApiLine(int(choose("TensorRT API line", value, (str(line.value) for line in ApiLine))))


def is_rtx(module: Any) -> bool:
    return "rtx" in getattr(module, "__name__", "")


def lines_of(module: Any) -> tuple[int, ...]:
    if not hasattr(module, "IGpuAllocator") or not hasattr(module, "__version__"):
        raise InputError(f"{module!r} is not a TensorRT module.")
    # TensorRT-RTX counts its versions from 1, and has the Python interface of both later lines.
    return (11, 10) if is_rtx(module) else (int(module.__version__.split(".")[0]),)


def check_line(line: ApiLine, theirs: tuple[int, ...], what: str) -> None:
    if line not in theirs:
        raise InputError(
            f"This owner is for API line {line}, but {what} is of line {theirs[0]}. "
            f"Make the owner with line {theirs[0]}."
        )


def _flags_come_first(module: Any) -> bool:
    """From 11.2 on, allocate_async gets its flags before its stream, and nothing says so."""
    seen: list[int] = []

    def remember(_: object, size: int, alignment: int, *rest: int) -> int:
        seen.extend(rest)
        return 0

    probe = type("Probe", (module.IGpuAsyncAllocator,), {"allocate_async": remember})()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        if hasattr(module.IGpuAllocator, "allocate"):
            module.IGpuAllocator.allocate(probe, 1, 0, 1)
        else:
            module.IGpuAllocator.allocate_async(probe, 1, 0, 1, 0)
    return seen[0] == 1


class _Line8:
    """Addresses are integers here, and 0 is failure."""

    _to: GpuAllocator

    def allocate(self, size: int, alignment: int, flags: int) -> int:
        return self._to.allocate(size, alignment, int(flags), None)

    def reallocate(self, address: int | None, alignment: int, new_size: int) -> int:
        return self._to.reallocate(address or 0, alignment, new_size)

    def deallocate(self, memory: int | None) -> bool:
        return self._to.deallocate(memory or 0, None)

    def free(self, memory: int | None) -> None:
        self.deallocate(memory)


class _Line10(_Line8):
    """NVIDIA's bindings turn a synchronous call into an asynchronous one on stream 0.

    The two cannot be told apart here, so both are taken as synchronous, which is always safe.
    """

    _is_swapped = False

    def allocate_async(self, size: int, alignment: int, third: int, fourth: int) -> int:
        flags, stream = (third, fourth) if self._is_swapped else (fourth, third)
        return self._to.allocate(size, alignment, int(flags or 0), stream or None)

    def deallocate_async(self, memory: int | None, stream: int) -> bool:
        return self._to.deallocate(memory or 0, stream or None)


@functools.cache
def _class_for(base: type, is_line_8: bool, is_swapped: bool) -> type:
    methods = vars(_Line8) | ({} if is_line_8 else vars(_Line10))
    members = {name: method for name, method in methods.items() if not name.startswith("_")}
    return type(CLASS_NAME, (base,), members | {"_is_swapped": is_swapped})


def allocator_object(module: Any, line: ApiLine, to: GpuAllocator, keeps: object) -> Any:
    """The object keeps `keeps` alive."""
    check_line(
        line, lines_of(module), f"{getattr(module, '__name__', 'TensorRT')} {module.__version__}"
    )
    if line == 8:
        made = _class_for(module.IGpuAllocator, True, False)()
    else:  # only subclasses of the asynchronous one are told the stream
        made = _class_for(module.IGpuAsyncAllocator, False, _flags_come_first(module))()
    made._to, made._keeps = to, keeps
    return made
