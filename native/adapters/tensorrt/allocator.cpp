#include "adapters/tensorrt/allocator.hpp"

#include <chrono>
#include <map>
#include <thread>
#include <utility>

#include "adapters/c_api.hpp"
#include "adapters/tensorrt/interface.hpp"

namespace allocscope::tensorrt {
namespace {

thread_local int callback_depth = 0;

// What the lines have in common.
template <class Interface>
struct Forwarding : Interface {  // NOLINT(*-virtual-class-destructor): never destroyed
  explicit Forwarding(Allocator& target) : to(target) {}
  void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) noexcept override {
    return to_pointer(to.allocate({size, alignment, {}, flags}));
  }
  void* reallocate(void* memory, uint64_t alignment, uint64_t size) noexcept override {
    return to_pointer(to.reallocate(to_address(memory), alignment, size));
  }
  bool deallocate(void* memory) noexcept override { return to.deallocate(to_address(memory), {}); }
  Allocator& to;
};

struct ForLine8 final : Forwarding<Line8> {
  using Forwarding::Forwarding;
  void free(void* memory) noexcept override { deallocate(memory); }
};

struct ForLine10 final : Forwarding<Line10> {
  using Forwarding::Forwarding;
  void* allocate_async(uint64_t size, uint64_t alignment, uint32_t flags,
                       void* stream) noexcept override {
    return to_pointer(to.allocate({size, alignment, to_address(stream), flags}));
  }
  bool deallocate_async(void* memory, void* stream) noexcept override {
    return to.deallocate(to_address(memory), to_address(stream));
  }
};

int64_t clipped(uint64_t value) {
  return static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX));
}

}  // namespace

Allocator::Allocator(Owner& owner)
    : owner_(owner),
      interface_(owner.line() == 8 ? static_cast<void*>(new ForLine8(*this))
                                   : static_cast<void*>(new ForLine10(*this))) {}

Allocator& Allocator::of(Owner& owner) {
  if (owner.line() == 0) throw std::invalid_argument("the owner is not one of TensorRT's");
  static std::mutex mutex;
  static auto& made = *new std::map<Owner*, Allocator*>;
  const std::lock_guard guard(mutex);
  Allocator*& allocator = made[&owner];
  if (allocator == nullptr) allocator = new Allocator(owner);
  return *allocator;
}

bool Allocator::is_inside_callback() { return callback_depth > 0; }

template <class Body>
Outcome Allocator::callback(allocscope_request_kind kind, const Request& request,
                            Body body) noexcept {
  return or_else(Outcome{0, ALLOCSCOPE_ERROR}, [&] {
    const Owner::Busy busy(owner_);
    size_t counter = 0;
    owner_.update_counters([&](Counters& state, auto emit) {
      ++in_flight_[counter = current_counter_];
      if (++state.in_flight_callback_count > state.max_in_flight_callback_count) {
        emit(set_counter(offsetof(Counters, max_in_flight_callback_count),
                         state.in_flight_callback_count));
      }
    });
    ++callback_depth;
    const Outcome outcome = or_else(Outcome{0, ALLOCSCOPE_ERROR}, body);
    --callback_depth;
    owner_.update_counters([&](Counters& state, auto emit) {
      --in_flight_[counter];
      --state.in_flight_callback_count;
      if (state.last_alignment != clipped(request.alignment)) {
        emit(set_counter(offsetof(Counters, last_alignment), clipped(request.alignment)));
      }
      if (std::cmp_not_equal(state.last_allocator_flags, request.flags)) {
        emit(set_counter(offsetof(Counters, last_allocator_flags), request.flags));
      }
      emit({Kind::call, static_cast<uint8_t>(kind), outcome.status, clipped(request.size)});
    });
    return outcome;
  });
}

Address Allocator::allocate(const Request& request) noexcept {
  const auto kind =
      is_asynchronous(request.stream) ? ALLOCSCOPE_ALLOCATE_ASYNC : ALLOCSCOPE_ALLOCATE;
  return callback(kind, request, [&] { return owner_.allocate(request); }).address;
}

Address Allocator::reallocate(Address address, uint64_t alignment, uint64_t size) noexcept {
  const Request request{size, alignment};
  const auto body = [&] { return owner_.reallocate(address, request); };
  return callback(ALLOCSCOPE_REALLOCATE, request, body).address;
}

bool Allocator::deallocate(Address address, Stream stream) noexcept {
  const auto kind = is_asynchronous(stream) ? ALLOCSCOPE_DEALLOCATE_ASYNC : ALLOCSCOPE_DEALLOCATE;
  const auto body = [&] { return Outcome{0, owner_.free(address, stream)}; };
  return callback(kind, {}, body).status == ALLOCSCOPE_OK;
}

uint64_t Allocator::attach(allocscope_borrower target, std::string_view name) {
  if (target != ALLOCSCOPE_RUNTIME && target != ALLOCSCOPE_BUILDER) {
    throw std::invalid_argument("an owner attaches to a runtime or a builder");
  }
  if (is_inside_callback()) throw std::logic_error("an owner cannot attach inside a callback");
  const auto check = [&](const Counters& state) {
    if (state.dispose_requested != 0) throw std::logic_error("the owner is disposed");
    if (state.attachment_target != 0) throw std::logic_error("the owner has a target already");
  };
  check(owner_.state());
  const uint64_t lease = owner_.begin_lease(target, name);
  try {
    owner_.update_counters([&](Counters& state, auto emit) {
      check(state);
      target_lease_ = lease;
      emit({Kind::attach, static_cast<uint8_t>(target)});
    });
  } catch (const std::logic_error&) {
    owner_.end_lease(lease);
    throw;
  }
  return lease;
}

uint64_t Allocator::detach() {
  uint64_t lease = 0;
  owner_.update_counters([&](Counters& /*state*/, auto emit) {
    lease = std::exchange(target_lease_, 0);
    if (lease != 0) emit({Kind::detach});
  });
  return lease;
}

void Allocator::drain() {
  const std::lock_guard guard(drain_mutex_);
  size_t counter = 0;
  owner_.update_counters(
      [&](auto&&...) { counter = std::exchange(current_counter_, 1 - current_counter_); });
  for (;;) {
    int64_t count = 0;
    owner_.update_counters([&](auto&&...) { count = in_flight_[counter]; });
    if (count == 0) return;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

Address call_allocate(const Allocator& allocator, const Request& request) {
  const auto [size, alignment, flags] = std::tie(request.size, request.alignment, request.flags);
  if (allocator.owner().line() == 8) {
    return to_address(static_cast<Line8*>(allocator.interface())->allocate(size, alignment, flags));
  }
  auto* table = static_cast<Line10*>(allocator.interface());
  if (!request.stream) return to_address(table->allocate(size, alignment, flags));
  return to_address(table->allocate_async(size, alignment, flags, to_pointer(*request.stream)));
}

bool call_deallocate(const Allocator& allocator, Address address, Stream stream) {
  void* memory = to_pointer(address);
  if (allocator.owner().line() == 8) {
    return static_cast<Line8*>(allocator.interface())->deallocate(memory);
  }
  auto* table = static_cast<Line10*>(allocator.interface());
  return stream ? table->deallocate_async(memory, to_pointer(*stream)) : table->deallocate(memory);
}

}  // namespace allocscope::tensorrt
