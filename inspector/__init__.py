"""Allocscope's Python interface. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector.engine.journal import phase
    from inspector.engine.ort_allocator import MemoryAllocation, MemoryInfo, OrtAllocator
    from inspector.errors import AllocationError, DisposedError, InputError
    from inspector.trace.opening import load
    from inspector.trace.state import OwnerState
    from inspector.workloads.in_process import record

__all__ = [
    "AllocationError",
    "DisposedError",
    "InputError",
    "MemoryAllocation",
    "MemoryInfo",
    "OrtAllocator",
    "OwnerState",
    "load",
    "phase",
    "record",
]

# Imported on first use, so that a recorded program loads NumPy when it chooses to, and not before.
_MODULES = (
    "errors",
    "trace.state",
    "engine.journal",
    "engine.ort_allocator",
    "workloads.in_process",
    "trace.opening",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for path in _MODULES:
            module = import_module(f"inspector.{path}")
            if hasattr(module, name):
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module 'inspector' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
