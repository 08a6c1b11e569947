// Memory for this library's own objects, apart from the program's heap.
//
// One small, lasting block among the program's large ones keeps malloc from joining them once they
// are freed, or from giving them back. That can raise the program's RSS by far more than its size.
#pragma once

#include <array>
#include <cstddef>

#include "core/backend.hpp"

namespace allocscope::heap {

constexpr size_t kOwnCapacity = 16 << 20;
// As a variable of the library, its resident pages count as Allocscope's own in a census.
[[gnu::visibility("hidden")]] extern constinit std::array<std::byte, kOwnCapacity> own_memory;

inline bool is_own(const void* block) {
  return to_address(block) - to_address(static_cast<void*>(&own_memory)) < kOwnCapacity;
}

// Null if the block is too large or there is no room left. It takes no lock, so a fork is safe.
void* allocate_own(size_t size);
void free_own(void* block);

// For a large block that found no room. From malloc it would raise, once freed, the size from which
// malloc maps the program's blocks. Null if the block is small or cannot be mapped.
void* map_own(size_t size);
// Gives the size of the block, or 0 if it is not one of those.
size_t unmap_own(void* block);

}  // namespace allocscope::heap
