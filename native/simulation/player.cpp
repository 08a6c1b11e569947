#include "simulation/player.hpp"

#include <utility>

namespace allocscope::replay {

size_t Player::play(std::span<const Step> steps) {
  int64_t site = -1;
  size_t count = 0;
  for (const Step& step : steps) {
    if (step.verb == Verb::trim) {
      owner_.trim();
    } else if (Address& block = blocks_.at(static_cast<size_t>(step.allocation));
               step.verb == Verb::free) {
      owner_.free(std::exchange(block, 0));
    } else {
      if (std::exchange(site, step.site) != step.site) {
        Journal::instance().set_site(sites_.at(static_cast<size_t>(site)));
      }
      const Outcome outcome = owner_.allocate({static_cast<uint64_t>(step.size)});
      if (outcome.status != ALLOCSCOPE_OK) break;
      block = outcome.address;
    }
    ++count;
  }
  return count;
}

}  // namespace allocscope::replay
