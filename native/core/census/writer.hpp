// Turns censuses into events. docs/snapshot-format.md says what they hold.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/census/census.hpp"

namespace allocscope {

// Of one recording. It defines a site when that first has memory, and then writes only changes.
class CensusWriter {
 public:
  struct Changes {
    std::string definitions;  // a note that must come before the events, or empty
    std::vector<Event> events;
  };

  Changes changes_to(Census census, CensusReason reason);
  // 0 if it has not been defined.
  [[nodiscard]] int64_t number_of(const MemorySite* site) const;

 private:
  void forget_reused_sites(std::vector<Event>& events);
  int64_t define(const MemorySite& site);
  size_t define(const Frame& frame);

  Census last_;
  std::unordered_map<const MemorySite*, int64_t> sites_;
  int64_t site_count_ = 0;
  std::unordered_map<const MemorySite*, uint64_t> owner_ids_;  // as they were defined
  std::unordered_map<const Frame*, size_t> frames_;
  std::unordered_map<const Module*, size_t> modules_;
  // The members of JSON lists that the next note defines.
  std::string new_modules_, new_frames_, new_sites_;
};

}  // namespace allocscope
