#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "core/owner.hpp"

namespace allocscope::tensorrt {

// TensorRT's callbacks and attachment over an owner. Like the owner it is never destroyed.
class Allocator {
 public:
  // Throws if the owner is of no API line.
  static Allocator& of(Owner& owner);
  static bool is_inside_callback();

  Address allocate(const Request& request) noexcept;
  Address reallocate(Address address, uint64_t alignment, uint64_t size) noexcept;
  bool deallocate(Address address, Stream stream) noexcept;

  // Returns the target's lease. Throws std::logic_error with the rule that refuses it.
  uint64_t attach(allocscope_borrower target, std::string_view name);
  // Returns the target's lease, for the caller to end, or 0 if there was no target.
  uint64_t detach();
  // Waits for the callbacks that are in flight now. Later ones cannot starve it.
  void drain();

  [[nodiscard]] Owner& owner() const { return owner_; }
  // The IGpuAllocator of the owner's line.
  [[nodiscard]] void* interface() const { return interface_; }

 private:
  explicit Allocator(Owner& owner);
  [[nodiscard]] bool is_asynchronous(Stream stream) const { return stream && owner_.line() != 8; }
  template <class Body>
  Outcome callback(allocscope_request_kind kind, const Request& request, Body body) noexcept;

  Owner& owner_;
  void* interface_;
  std::mutex drain_mutex_;
  // Under the journal's lock:
  uint64_t target_lease_ = 0;
  // A drain sends new callbacks to the other counter, and waits for the old one to reach 0.
  size_t current_counter_ = 0;
  std::array<int64_t, 2> in_flight_{};
};

// Calls through the virtual table of the owner's API line, as TensorRT does. Line 8 has no
// asynchronous calls, and ignores the stream.
Address call_allocate(const Allocator& allocator, const Request& request);
bool call_deallocate(const Allocator& allocator, Address address, Stream stream);

}  // namespace allocscope::tensorrt
