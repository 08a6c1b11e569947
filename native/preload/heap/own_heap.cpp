#include "preload/heap/own_heap.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>

#include "core/backend.hpp"

namespace allocscope::heap {
namespace {

// Sizes are powers of two. A slab has blocks of one size, and a larger block is several slabs.
constexpr size_t kSmallest = 16;
constexpr size_t kLargest = 1 << 20;
constexpr size_t kSlab = 4096;
constexpr size_t kSmallestGivenBack = 64 << 10;

constinit std::array<uint8_t, kOwnCapacity / kSlab> size_bits{};
constinit std::atomic<size_t> used = kSlab;  // so that no block has the offset 0

// Each free block begins with the offset of the next.
struct alignas(8) FreeList {
  uint32_t first = 0;
  uint32_t change_count = 0;  // tells a list from an earlier one that began with the same block
};
constinit std::array<std::atomic<FreeList>, std::bit_width(kLargest)> free_lists{};

struct OwnMapping {
  std::atomic<void*> start = nullptr;
  size_t size = 0;
};
constinit std::array<OwnMapping, 128> own_mappings{};

std::atomic_ref<uint32_t> next_of(uint32_t offset) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(&own_memory[offset]));
}

void push(std::atomic<FreeList>& list, uint32_t offset) {
  FreeList seen = list.load();
  next_of(offset).store(seen.first, std::memory_order_relaxed);
  while (!list.compare_exchange_weak(seen, {offset, seen.change_count + 1})) {
    next_of(offset).store(seen.first, std::memory_order_relaxed);
  }
}

uint32_t pop(std::atomic<FreeList>& list) {
  FreeList seen = list.load();
  while (seen.first != 0 &&
         !list.compare_exchange_weak(seen, {next_of(seen.first), seen.change_count + 1})) {
  }
  return seen.first;
}

}  // namespace

alignas(kSlab) constinit std::array<std::byte, kOwnCapacity> own_memory{};

void* allocate_own(size_t size) {
  if (size > kLargest) return nullptr;
  size = std::bit_ceil(std::max(size, kSmallest));
  const int bits = std::countr_zero(size);
  if (const uint32_t offset = pop(free_lists[bits])) return &own_memory[offset];
  const size_t length = std::max(size, kSlab);
  const size_t start = used.fetch_add(length);
  if (start + length > kOwnCapacity) return nullptr;
  size_bits[start / kSlab] = bits;
  for (size_t at = size; at < length; at += size) push(free_lists[bits], start + at);
  return &own_memory[start];
}

void free_own(void* block) {
  const size_t offset = static_cast<std::byte*>(block) - own_memory.data();
  const int bits = size_bits[offset / kSlab];
  if (const size_t size = size_t{1} << bits; size >= kSmallestGivenBack) {
    // Where pages are larger than a slab, only those that lie wholly inside the block may go.
    const Address start = round_up(to_address(block), getpagesize());
    const Address end = (to_address(block) + size) / getpagesize() * getpagesize();
    const int program_errno = errno;
    madvise(to_pointer(start), end - start, MADV_DONTNEED);
    errno = program_errno;
  }
  push(free_lists[bits], offset);
}

void* map_own(size_t size) {
  if (size < kSmallestGivenBack) return nullptr;
  const long address = syscall(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
  if (address == -1) return nullptr;
  void* block = to_pointer(static_cast<Address>(address));
  for (OwnMapping& mapping : own_mappings) {
    if (void* none = nullptr; mapping.start.compare_exchange_strong(none, block)) {
      mapping.size = size;
      return block;
    }
  }
  syscall(SYS_munmap, block, size);
  return nullptr;
}

size_t unmap_own(void* block) {
  if (to_address(block) % kSlab != 0) return 0;
  for (OwnMapping& mapping : own_mappings) {
    if (mapping.start != block) continue;
    const size_t size = mapping.size;
    mapping.start = nullptr;
    syscall(SYS_munmap, block, size);
    return size;
  }
  return 0;
}

}  // namespace allocscope::heap
