#include "adapters/ort/arena.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

namespace allocscope::ort {
namespace {

Address take(OrtAllocator* allocator, const Request& request) {
  const auto function = request.is_lasting ? members(allocator).Reserve : members(allocator).Alloc;
  void* memory = nullptr;
  try {
    memory = function(allocator, request.size);
  } catch (const std::exception& error) {
    arena_failure() = std::current_exception();
    // Its message opens with a source location and a C++ signature.
    const std::string_view message = error.what();
    const size_t cause = message.rfind("Available memory");
    throw Refusal(ALLOCSCOPE_OUT_OF_MEMORY,
                  cause == std::string_view::npos
                      ? "ONNX Runtime's allocator is out of memory"
                      : "the arena is at its limit. " + std::string(message.substr(cause)));
  }
  if (memory == nullptr) throw Refusal(ALLOCSCOPE_OUT_OF_MEMORY, "the host is out of memory");
  return to_address(memory);
}

}  // namespace

std::exception_ptr& arena_failure() {
  static thread_local std::exception_ptr failure;  // NOLINT(bugprone-throw-keyword-missing)
  return failure;
}

ArenaBackend::ArenaBackend(std::unique_ptr<HelperSession> helper)
    : Backend({.name = "arena",
               .most_alignment = kAlignment,
               .is_direct = false,
               .is_readable = true,
               .infers_segments = true}),
      helper_(std::move(helper)) {}

Block ArenaBackend::allocate(const Request& request) {
  const std::lock_guard guard(mutex_);
  // A shared arena may have been in use before it was wrapped.
  if (!std::exchange(is_counted_, true)) reconcile(helper_->reserved_bytes());
  const Address address = take(helper_->allocator(), request);
  auto region = region_of(address);
  if (region == regions_.end()) {
    const int64_t total = helper_->reserved_bytes();
    const int64_t growth = total - placed_ - unplaced_;
    if (growth < static_cast<int64_t>(request.size)) {
      reconcile(total);
      return {address, request.size};
    }
    const auto size = static_cast<uint64_t>(growth);
    region = regions_.emplace(address, Region{size, 0, request.is_lasting}).first;
    placed_ += growth;
    reservations().reserve(address, size);
  }
  ++region->second.blocks;
  return {address, request.size};
}

void ArenaBackend::free(const Block& block, Stream /*stream*/) {
  const std::lock_guard guard(mutex_);
  members(helper_->allocator()).Free(helper_->allocator(), to_pointer(block.address));
  const auto region = region_of(block.address);
  if (region != regions_.end() && --region->second.blocks == 0 && region->second.is_lasting) {
    drop(region);
  }
}

void ArenaBackend::copy(Address to, Address from, uint64_t size) {
  std::memcpy(to_pointer(to), to_pointer(from), size);
}

void ArenaBackend::trim() {
  const std::lock_guard guard(mutex_);
  helper_->shrink();
  const int64_t total = helper_->reserved_bytes();
  std::vector<Regions::iterator> empty;
  for (auto region = regions_.begin(); region != regions_.end(); ++region) {
    if (region->second.blocks == 0) empty.push_back(region);
  }
  // The arena may keep its first region, which is its smallest.
  std::sort(empty.begin(), empty.end(),
            [](auto a, auto b) { return a->second.size > b->second.size; });
  for (const auto region : empty) {
    if (placed_ + unplaced_ - static_cast<int64_t>(region->second.size) >= total) drop(region);
  }
  reconcile(total);
}

void ArenaBackend::release() {
  const std::lock_guard guard(mutex_);
  helper_.reset();
  while (!regions_.empty()) drop(regions_.begin());
  reconcile(0);
}

OrtStatus* ArenaBackend::stats(OrtKeyValuePairs** out) const {
  return members(helper_->allocator()).GetStats(helper_->allocator(), out);
}

ArenaBackend::Regions::iterator ArenaBackend::region_of(Address address) {
  auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return regions_.end();
  --after;
  return address - after->first < after->second.size ? after : regions_.end();
}

void ArenaBackend::drop(Regions::iterator region) {
  placed_ -= static_cast<int64_t>(region->second.size);
  reservations().unreserve(region->first, region->second.size);
  regions_.erase(region);
}

void ArenaBackend::reconcile(int64_t total) {
  // If the inferred regions add up to more than there is, they were wrong: forget them.
  if (placed_ > total) {
    while (!regions_.empty()) drop(regions_.begin());
  }
  const int64_t change = total - placed_ - unplaced_;
  unplaced_ += change;
  if (change > 0) reservations().reserve(0, static_cast<uint64_t>(change));
  if (change < 0) reservations().unreserve(0, static_cast<uint64_t>(-change));
}

PlainBackend::PlainBackend(const Api& api)
    : Backend({.name = "host",
               .most_alignment = kAlignment,
               .is_stateless = true,
               .is_readable = true}) {
  api.must(Fn::GetAllocatorWithDefaultOptions, &allocator_);
}

Block PlainBackend::allocate(const Request& request) {
  return {take(allocator_, {request.size}), request.size};
}

void PlainBackend::free(const Block& block, Stream /*stream*/) {
  members(allocator_).Free(allocator_, to_pointer(block.address));
}

void PlainBackend::copy(Address to, Address from, uint64_t size) {
  std::memcpy(to_pointer(to), to_pointer(from), size);
}

}  // namespace allocscope::ort
