#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "core/owner.hpp"

namespace allocscope::synthetic {

enum class Sizes : uint8_t { uniform, log_uniform, powers_of_two };
enum class Lifetimes : uint8_t { random, fifo, lifo };

struct Shape {
  Sizes sizes;
  uint64_t smallest;
  uint64_t largest;
  Lifetimes lifetimes;
  size_t slots;  // the most blocks that one thread keeps
};

// One thread's share of a synthetic workload. Its requests depend on its seed alone.
class Churn {
 public:
  Churn(Owner& owner, const Shape& shape, uint64_t seed);

  // Makes `count` allocations. Returns false, early, if one is refused.
  bool run(uint64_t count);
  void free_all();

 private:
  uint64_t next_size();
  size_t next_slot();

  Owner& owner_;
  Shape shape_;
  std::mt19937_64 random_;
  std::vector<Address> blocks_;
  size_t cursor_ = 0;
};

}  // namespace allocscope::synthetic
