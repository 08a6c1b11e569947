// The TensorRT functions of allocscope_private.h.
#include "adapters/private_api.hpp"

#include "adapters/tensorrt/allocator.hpp"

using namespace allocscope;
using tensorrt::Allocator;

bool allocscope_private_tensorrt_is_inside_callback() { return Allocator::is_inside_callback(); }

uint64_t allocscope_private_tensorrt_allocate(allocscope_owner* owner, uint64_t size,
                                              uint64_t alignment, uint64_t flags, int64_t stream) {
  return or_else<uint64_t>(0, [&] {
    return Allocator::of(unwrap(owner))
        .allocate({size, alignment, stream_from(stream), static_cast<uint32_t>(flags)});
  });
}

uint64_t allocscope_private_tensorrt_reallocate(allocscope_owner* owner, uint64_t address,
                                                uint64_t alignment, uint64_t size) {
  return or_else<uint64_t>(
      0, [&] { return Allocator::of(unwrap(owner)).reallocate(address, alignment, size); });
}

bool allocscope_private_tensorrt_deallocate(allocscope_owner* owner, uint64_t address,
                                            int64_t stream) {
  return or_else(
      false, [&] { return Allocator::of(unwrap(owner)).deallocate(address, stream_from(stream)); });
}

uint64_t allocscope_private_tensorrt_attach(allocscope_owner* owner, int64_t target,
                                            const char* name) {
  return allocscope_tensorrt_attach(owner, static_cast<allocscope_borrower>(target), name);
}

int64_t allocscope_private_tensorrt_attachment_target(allocscope_owner* owner) {
  return or_else<int64_t>(0, [&] { return unwrap(owner).state().attachment_target; });
}

void allocscope_private_tensorrt_detach(allocscope_owner* owner) {
  attempt([&] { Allocator::of(unwrap(owner)).detach(); });
}

void allocscope_private_tensorrt_drain(allocscope_owner* owner) {
  attempt([&] { Allocator::of(unwrap(owner)).drain(); });
}
