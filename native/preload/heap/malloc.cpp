// The C library's allocation functions. Each passes its call on, and seldom does anything else.
#include <cstdlib>

#include "preload/heap/sampling.hpp"
#include "preload/next.hpp"
#include "preload/python.hpp"

using namespace allocscope::heap;
using allocscope::preload::is_waiting_for_python;

namespace {

// The rare path is a function of its own, so that the usual one needs no frame and ends in a jump.
template <auto Function, class... Arguments>
[[gnu::noinline, gnu::flatten]] void* allocate_chosen(Caller caller, size_t size,
                                                      Arguments... arguments) noexcept {
  const uint32_t site_number = site_to_borrow(size, caller);
  return consider((next.*Function)(arguments...), size, caller, site_number);
}

[[gnu::noinline]] void* allocate_during_start(Caller caller, size_t size) noexcept {
  allocscope::preload::poll_python();
  return is_chosen(size) ? consider(next.malloc(size), size, caller) : next.malloc(size);
}

[[gnu::noinline]] void free_tracked(void* block) noexcept {
  forget(block);
  next.free(block);
}

[[gnu::noinline]] void* reallocate(Caller caller, void* block, size_t size,
                                   bool is_new_chosen) noexcept {
  // Afterwards, the address may already be another thread's. A failure leaves the block untracked.
  if (!forgets_quickly(block)) forget(block);
  void* moved = next.realloc(block, size);
  return is_new_chosen ? consider(moved, size, caller) : moved;
}

// A loop that appends to a string calls realloc each time. A hot block keeps its site while it
// stays in its place, until its size passes a multiple of 2 KiB.
[[gnu::noinline]] void* nudge(Caller caller, void* block, size_t size,
                              HotBlocks::Found hot) noexcept {
  hot.remove();
  const auto address = allocscope::to_address(block);
  void* moved = next.realloc(block, size);
  this_thread.loans.count_change(-static_cast<int64_t>(hot.size()));
  if (allocscope::to_address(moved) != address) [[unlikely]] {
    return is_chosen(size) ? consider(moved, size, caller) : moved;
  }
  hot.put_back(size);
  this_thread.loans.count_change(static_cast<int64_t>(size));
  return moved;
}

[[gnu::noinline]] int align_chosen(Caller caller, void** block, size_t alignment,
                                   size_t size) noexcept {
  const int error = next.posix_memalign(block, alignment, size);
  if (error == 0) consider(*block, size, caller);
  return error;
}

}  // namespace

ALLOCSCOPE_INTERPOSE void* malloc(size_t size) noexcept {
  if (is_waiting_for_python.load(std::memory_order_relaxed)) [[unlikely]] {
    return allocate_during_start(ALLOCSCOPE_CALLER, size);
  }
  return is_chosen(size) ? allocate_chosen<&Allocator::malloc>(ALLOCSCOPE_CALLER, size, size)
                         : next.malloc(size);
}

// If the product overflows, the call fails and there is no block.
ALLOCSCOPE_INTERPOSE void* calloc(size_t count, size_t size) noexcept {
  return is_chosen(count * size)
             ? allocate_chosen<&Allocator::calloc>(ALLOCSCOPE_CALLER, count * size, count, size)
             : next.calloc(count, size);
}

ALLOCSCOPE_INTERPOSE void free(void* block) noexcept {
  forgets_quickly(block) ? next.free(block) : free_tracked(block);
}

ALLOCSCOPE_INTERPOSE void* realloc(void* block, size_t size) noexcept {
  if (size >= HotBlocks::kSmallest) {
    const HotBlocks::Found hot = hot_blocks.find(allocscope::to_address(block));
    if ((hot.size() ^ size) < HotBlocks::kSmallest)
      return nudge(ALLOCSCOPE_CALLER, block, size, hot);
  }
  const bool is_new_chosen = is_chosen(size);
  return is_new_chosen || !forgets_quickly(block)
             ? reallocate(ALLOCSCOPE_CALLER, block, size, is_new_chosen)
             : next.realloc(block, size);
}

ALLOCSCOPE_INTERPOSE int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  return is_chosen(size) ? align_chosen(ALLOCSCOPE_CALLER, block, alignment, size)
                         : next.posix_memalign(block, alignment, size);
}

ALLOCSCOPE_INTERPOSE void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return is_chosen(size)
             ? allocate_chosen<&Allocator::aligned_alloc>(ALLOCSCOPE_CALLER, size, alignment, size)
             : next.aligned_alloc(alignment, size);
}

ALLOCSCOPE_INTERPOSE void* memalign(size_t alignment, size_t size) noexcept {
  return is_chosen(size)
             ? allocate_chosen<&Allocator::memalign>(ALLOCSCOPE_CALLER, size, alignment, size)
             : next.memalign(alignment, size);
}

ALLOCSCOPE_INTERPOSE void* valloc(size_t size) noexcept {
  return is_chosen(size) ? allocate_chosen<&Allocator::valloc>(ALLOCSCOPE_CALLER, size, size)
                         : next.valloc(size);
}
