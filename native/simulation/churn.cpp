#include "simulation/churn.hpp"

#include <bit>
#include <cmath>
#include <utility>

namespace allocscope::synthetic {

Churn::Churn(Owner& owner, const Shape& shape, uint64_t seed)
    : owner_(owner), shape_(shape), random_(seed), blocks_(shape.slots) {}

// The standard distributions differ between libraries, and a seed should mean the same anywhere.
uint64_t Churn::next_size() {
  const uint64_t draw = random_();
  if (shape_.sizes == Sizes::uniform) {
    return shape_.smallest + (draw % (shape_.largest - shape_.smallest + 1));
  }
  const auto smallest = static_cast<double>(shape_.smallest);
  const double fraction = std::ldexp(static_cast<double>(draw >> 11), -53);
  auto size = static_cast<uint64_t>(
      smallest * std::pow(static_cast<double>(shape_.largest) / smallest, fraction));
  if (shape_.sizes == Sizes::powers_of_two) size = std::bit_ceil(size);
  return std::clamp(size, shape_.smallest, shape_.largest);
}

size_t Churn::next_slot() {
  if (shape_.lifetimes == Lifetimes::random) return random_() % blocks_.size();
  if (shape_.lifetimes == Lifetimes::fifo) return cursor_++ % blocks_.size();
  if (cursor_ == blocks_.size()) {
    for (size_t count = 1 + (random_() % cursor_); count > 0; --count) {
      owner_.free(std::exchange(blocks_[--cursor_], 0));
    }
  }
  return cursor_++;
}

bool Churn::run(uint64_t count) {
  constexpr uint64_t kPage = 4096;
  const bool is_readable = owner_.backend().traits().is_readable;
  for (; count > 0; --count) {
    Address& block = blocks_[next_slot()];
    owner_.free(block);
    const uint64_t size = next_size();
    block = owner_.allocate({size}).address;
    if (block == 0) return false;
    // Untouched pages would not show in RSS.
    for (uint64_t offset = 0; is_readable && offset < size; offset += kPage) {
      *static_cast<volatile char*>(to_pointer(block + offset)) = 1;
    }
  }
  return true;
}

void Churn::free_all() {
  for (Address& block : blocks_) owner_.free(std::exchange(block, 0));
  cursor_ = 0;
}

}  // namespace allocscope::synthetic
