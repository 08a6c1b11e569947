"""Planted: each step's block stays in a list, and a pool hits its limit. The driver is a double."""

import inspector
from support import cuda_double

cuda_double.put_under_cupy()
import cupy  # noqa: E402

kept, own = [], cupy.cuda.MemoryPool()
for _ in range(10):
    with inspector.phase("step"):
        kept.append(cupy.cuda.alloc(1 << 20))  # here
        own.malloc(4096)
print(cupy.get_default_memory_pool().used_bytes(), own.total_bytes())
own.set_limit(1 << 20)
try:
    own.malloc(2 << 20)
except cupy.cuda.memory.OutOfMemoryError as error:
    print(error)
