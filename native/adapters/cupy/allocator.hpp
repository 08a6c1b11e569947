// The two functions of a `cupy.cuda.CFunctionAllocator` whose parameter is an Owner.
#pragma once

#include <cstddef>

namespace allocscope::cupy {

// CuPy takes null for pointer 0, so a refusal throws std::bad_alloc, which it makes a MemoryError.
// Only CuPy 14.1 and later catch it.
void* allocate(void* owner, size_t size, int device);
void free(void* owner, void* memory, int device);

}  // namespace allocscope::cupy
