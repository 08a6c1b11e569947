#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/owner.hpp"

namespace allocscope::replay {

enum class Verb : int64_t { allocate, free, trim };  // NOLINT(*-enum-size): a column of a table

struct Step {
  Verb verb;
  int64_t allocation;
  int64_t size;
  int64_t site;
};

// Makes a trace's requests again, of another owner.
class Player {
 public:
  Player(Owner& owner, std::vector<std::string> sites, size_t allocation_count)
      : owner_(owner), sites_(std::move(sites)), blocks_(allocation_count) {}

  // Returns how many steps it took: fewer than all if the next one was refused.
  size_t play(std::span<const Step> steps);

 private:
  Owner& owner_;
  std::vector<std::string> sites_;
  std::vector<Address> blocks_;
};

}  // namespace allocscope::replay
