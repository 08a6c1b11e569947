// The TensorRT functions of allocscope_private.h.
#include "adapters/private_api.hpp"

#include "adapters/tensorrt/allocator.hpp"
#include "adapters/tensorrt/dry_run.hpp"
#include "backends/cuda_driver.hpp"
#include "backends/factory.hpp"

using namespace allocscope;
using tensorrt::Allocator;

namespace {

std::string to_text(const tensorrt::DryRun& run) {
  std::string text;
  for (const uint64_t value :
       {run.trail.last_allocation_id, run.trail.last_release_id, run.trail.last_stream}) {
    text += std::to_string(value) + ' ';
  }
  return text + counters_text(run.counters);
}

}  // namespace

const char* allocscope_private_tensorrt_backend_name(const char* name, const char* pool) {
  return returned_text([&] { return on_callers_device(name, pool); });
}

bool allocscope_private_tensorrt_serves_another_device(allocscope_owner* owner) {
  return or_else(false, [&] {
    if (unwrap(owner).state().allocation_count == 0 || cuda::device_count() == 0) return false;
    const auto current = cuda::current_device();
    return current && current->ordinal != unwrap(owner).backend().traits().device;
  });
}

const char* allocscope_private_tensorrt_dry_run(int64_t line, uint64_t size, uint64_t alignment) {
  return returned_text(
      [&] { return to_text(tensorrt::dry_run(static_cast<int>(line), size, alignment)); });
}

const char* allocscope_private_tensorrt_ledger_dry_run(int64_t line, uint64_t size,
                                                       uint64_t alignment, const char* target_name,
                                                       uint64_t stream) {
  return returned_text([&] {
    return to_text(
        tensorrt::ledger_dry_run(static_cast<int>(line), size, alignment, target_name, stream));
  });
}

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
