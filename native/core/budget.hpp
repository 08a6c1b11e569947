#pragma once

#include <algorithm>
#include <cstdint>

namespace allocscope {

// Keeps some recurring work to a share of the time that passes, after a first burst.
class Budget {
 public:
  constexpr Budget(int64_t pause_per_cost, int64_t burst_ns)
      : pause_per_cost_(pause_per_cost), credit_ns_(burst_ns * pause_per_cost) {}

  [[nodiscard]] bool allows(int64_t now_ns) const { return paid_until_ns_ <= now_ns + credit_ns_; }
  void spend(int64_t now_ns, int64_t cost_ns) {
    paid_until_ns_ = std::max(paid_until_ns_, now_ns) + (cost_ns * pause_per_cost_);
  }

 private:
  int64_t pause_per_cost_;
  int64_t credit_ns_;
  int64_t paid_until_ns_ = 0;
};

}  // namespace allocscope
