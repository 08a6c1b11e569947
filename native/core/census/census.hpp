// Splits the process's resident memory into accounts and sites. docs/accounts.md has the method.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>

#include "core/budget.hpp"
#include "core/census/sites.hpp"
#include "core/system.hpp"

namespace allocscope {

struct SiteBytes {
  int64_t resident = 0;
  int64_t blocks = 0;
  int64_t only_block_size = 0;
  int64_t distinct = 0;
  bool is_estimate = false;
};

struct Census {
  int64_t& operator[](Account account) { return accounts[static_cast<size_t>(account)]; }

  int64_t rss = 0;
  int64_t pss = 0;
  std::array<int64_t, static_cast<size_t>(Account::unknown) + 1> accounts{};
  std::unordered_map<const MemorySite*, SiteBytes> sites{};
};

// What one owner has of the host's memory.
struct OwnerMemory {
  const MemorySite* live_site = nullptr;
  const MemorySite* cached_site = nullptr;  // null where nothing is cached
  std::vector<Span> blocks{};
  int64_t small_bytes = 0;
  std::vector<Span> segments{};
  int64_t reserved_bytes = 0;
};

struct CensusInputs {
  sys::ProcessMemory memory;
  std::vector<OwnerMemory> owners{};
  HeapSource* heap = nullptr;  // null without the preloaded library
  int64_t own_heap_bytes = 0;
  Address recording = 0;
};

// A quick census measures the known blocks, and takes files and stacks from the last full one. A
// full census also walks all of the process's page tables, which takes about 30 ms for each GiB.
class CensusTaker {
 public:
  Census take(CensusInputs inputs, CensusReason reason);
  // For a new recording, which may be a forked child's.
  void start_anew() {
    survey_ = {};
    renew_budget();
  }
  void renew_budget() { full_budget_ = kFullBudget; }

 private:
  static constexpr Budget kFullBudget{400, 100'000'000};

  // What a full census leaves for the quick ones after it.
  struct Survey {
    std::vector<std::pair<const MemorySite*, SiteBytes>> sites{};  // files and stacks
    int64_t own_files = 0;
    int64_t unnamed = 0;
    int64_t shared_at_the_time = 0;  // what the kernel counted with files, beyond the spans
    int64_t rest_at_the_time = 0;    // RSS beyond the spans
    int64_t own_at_the_time = 0;
    int64_t small_at_the_time = 0;
    double share_of_doubtful = 1;
    bool has_zero_pages = false;
    bool is_made = false;
  };

  void survey(CensusInputs& inputs, std::vector<Span>& spans, Census& census);
  const MemorySite* named_site(Account account, std::string_view label);

  Survey survey_;
  Budget full_budget_ = kFullBudget;
  std::map<std::string, MemorySite, std::less<>> named_sites_;
};

}  // namespace allocscope
