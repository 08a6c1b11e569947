#pragma once

#include <functional>
#include <string>

#include "allocscope.h"

namespace allocscope {

struct Verdict {
  allocscope_status status = ALLOCSCOPE_OK;
  std::string reason{};
};

// Must not throw.
using Handler = std::function<Verdict(const allocscope_request&)>;

// Zero turns a rule off.
struct Rules {
  uint64_t budget = 0;
  uint64_t largest_request = 0;
  uint64_t fail_at = 0;

  [[nodiscard]] bool any() const { return (budget | largest_request | fail_at) != 0; }

  // `ordinal` counts requests from 1. `taken` is what is live or already promised.
  [[nodiscard]] Verdict judge(uint64_t size, uint64_t ordinal, uint64_t taken) const {
    using std::to_string;
    if (ordinal == fail_at) {
      return {ALLOCSCOPE_FAILED_ON_PURPOSE, "the policy fails request " + to_string(fail_at)};
    }
    if (largest_request != 0 && size > largest_request) {
      return {ALLOCSCOPE_TOO_LARGE,
              "the largest request allowed is " + to_string(largest_request) + " bytes"};
    }
    if (budget != 0 && (size > budget || taken > budget - size)) {
      return {ALLOCSCOPE_OVER_BUDGET, "the budget is " + to_string(budget) + " bytes and " +
                                          to_string(taken) + " are live"};
    }
    return {};
  }
};

}  // namespace allocscope
