"""A CuPy allocator that sends each request to an owner, with no pool between."""

from typing import Any

import cupy

from inspector import _native
from inspector.engine.owner import Owner, allocate
from inspector.engine.state import info_of
from inspector.errors import AllocationError

_ALIGNMENT = 256  # what cudaMalloc promises


def allocator_on(owner: Owner) -> Any:
    """Its `malloc` raises a MemoryError when the owner refuses."""
    # Our C functions refuse with a C++ exception, which aborts the process in an older CuPy.
    if tuple(int(part) for part in cupy.__version__.split(".")[:2]) >= (14, 1):
        return cupy.cuda.CFunctionAllocator(*_native.cupy_functions(owner), owner)
    own_device = info_of(owner).space.partition(":")[2]

    def malloc(size: int, device: int) -> int:
        if own_device and int(own_device) != device:
            raise AllocationError(
                f"A request for {size:,} bytes was refused: it is for device {device}, "
                f"and the owner is on device {own_device}."
            )
        return allocate(owner, size, _ALIGNMENT)

    return cupy.cuda.PythonFunctionAllocator(malloc, lambda address, _: owner.free(address))
