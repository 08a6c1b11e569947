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
[[gnu::noinline]] void* allocate_chosen(Caller caller, size_t size,
                                        Arguments... arguments) noexcept {
  return consider((next.*Function)(arguments...), size, caller);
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
  if (tracked_addresses.may_have(block)) forget(block);
  void* moved = next.realloc(block, size);
  return is_new_chosen ? consider(moved, size, caller) : moved;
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
  tracked_addresses.may_have(block) ? free_tracked(block) : next.free(block);
}

ALLOCSCOPE_INTERPOSE void* realloc(void* block, size_t size) noexcept {
  const bool is_new_chosen = is_chosen(size);
  return is_new_chosen || tracked_addresses.may_have(block)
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
