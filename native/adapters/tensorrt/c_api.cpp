#include "adapters/c_api.hpp"

#include "adapters/tensorrt/allocator.hpp"
#include "backends/cuda_driver.hpp"

namespace allocscope::tensorrt {
namespace {

allocscope_owner* create(int line, const allocscope_owner_options* options, size_t options_size) {
  if (line != 8 && line != 10 && line != 11) {
    throw std::invalid_argument("the API line must be 8, 10 or 11");
  }
  OwnerOptions base{.name = "TensorRT " + std::to_string(line),
                    .runtime = "tensorrt",
                    .line = line,
                    .frees_leftovers = true};
  return create_owner(options, options_size, std::move(base),
                      cuda::device_count() > 0 ? "cuda" : "host");
}

template <class Script>
allocscope_status dry_run(int line, const char* name, allocscope_state* state, size_t state_size,
                          Script script) {
  return attempt([&] {
    allocscope_owner_options options{};
    options.name = name;
    options.backend = "virtual";
    Owner& owner = unwrap(create(line, &options, sizeof options));
    const Counters counters = script(Allocator::of(owner));
    owner.dispose();
    copy_out(counters, state, state_size);
  });
}

}  // namespace
}  // namespace allocscope::tensorrt

using namespace allocscope;
using tensorrt::Allocator;

allocscope_owner* allocscope_tensorrt_owner_create(int line,
                                                   const allocscope_owner_options* options,
                                                   size_t options_size) {
  return or_else<allocscope_owner*>(nullptr,
                                    [&] { return tensorrt::create(line, options, options_size); });
}

void* allocscope_tensorrt_allocator(allocscope_owner* owner) {
  return or_else<void*>(nullptr, [&] { return Allocator::of(unwrap(owner)).interface(); });
}

uint64_t allocscope_tensorrt_attach(allocscope_owner* owner, allocscope_borrower target,
                                    const char* name) {
  return or_else<uint64_t>(0, [&] {
    return Allocator::of(unwrap(owner)).attach(target, name == nullptr ? "target" : name);
  });
}

allocscope_status allocscope_tensorrt_detach(allocscope_owner* owner) {
  return attempt([&] {
    Allocator& allocator = Allocator::of(unwrap(owner));
    if (Allocator::is_inside_callback()) {
      throw std::logic_error("an owner cannot detach inside a callback");
    }
    const uint64_t lease = allocator.detach();
    allocator.drain();
    allocator.owner().end_lease(lease);
  });
}

allocscope_status allocscope_tensorrt_dry_run(int line, uint64_t size, uint64_t alignment,
                                              allocscope_state* state, size_t state_size) {
  return tensorrt::dry_run(line, "native dry run", state, state_size, [&](Allocator& allocator) {
    const Address block = tensorrt::call_allocate(allocator, {size, alignment});
    allocator.owner().free(block);  // tidying up, and no callback
    return allocator.owner().state();
  });
}

allocscope_status allocscope_tensorrt_ledger_dry_run(int line, uint64_t size, uint64_t alignment,
                                                     const char* target_name, uint64_t stream,
                                                     allocscope_state* state, size_t state_size) {
  return tensorrt::dry_run(line, "ledger dry run", state, state_size, [&](Allocator& allocator) {
    const Stream on = stream == 0 ? Stream{} : Stream{stream};
    allocator.attach(ALLOCSCOPE_RUNTIME, target_name == nullptr ? "IGpuAllocator" : target_name);
    const Address block = tensorrt::call_allocate(allocator, {size, alignment, on});
    if (block != 0) tensorrt::call_deallocate(allocator, block, on);
    allocator.owner().end_lease(allocator.detach());
    return allocator.owner().state();
  });
}
