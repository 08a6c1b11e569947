#include "core/census/census.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/census/remainder.hpp"

namespace allocscope {
namespace {

// A smaller change of what the spans leave unexplained is not worth a full census.
constexpr int64_t kNotableBytes = 1 << 20;
constexpr uint64_t kSmallestSizeTold = 1 << 20;

bool is_usual_malloc(const CensusInputs& inputs) {
  return inputs.heap == nullptr || inputs.heap->is_usual_malloc();
}

int64_t resident_sum(std::span<const Span> spans, double share_of_doubtful,
                     bool only_shared = false) {
  double sum = 0;
  for (const Span& span : spans) {
    if (span.is_shared || !only_shared) sum += resident_bytes(span, share_of_doubtful);
  }
  return static_cast<int64_t>(sum);
}

// Every byte lies in at most one of these. The live blocks of an owner that caches lie inside them.
std::vector<Span> outer_spans(const CensusInputs& inputs, std::vector<SmallBlocks>& small) {
  std::vector<Span> spans;
  if (inputs.heap != nullptr) inputs.heap->list(spans, small);
  std::vector<Span> of_owners;
  for (const OwnerMemory& owner : inputs.owners) {
    const auto& outer = owner.cached_site == nullptr ? owner.blocks : owner.segments;
    of_owners.insert(of_owners.end(), outer.begin(), outer.end());
    if (owner.cached_site == nullptr) small.push_back({owner.live_site, owner.small_bytes});
  }
  std::ranges::sort(of_owners, {}, &Span::start);
  // What remains of a backend's blocks is its bookkeeping.
  std::erase_if(spans, [&](const Span& span) {
    const auto inside = std::ranges::lower_bound(of_owners, span.start, {}, &Span::start);
    return inside != of_owners.end() && inside->start < span.start + span.size;
  });
  spans.insert(spans.end(), of_owners.begin(), of_owners.end());
  std::ranges::sort(spans, {}, &Span::start);
  return spans;
}

void add_spans(Census& census, std::span<const Span> spans, double share_of_doubtful) {
  for (const Span& span : spans) {
    SiteBytes& site = census.sites[span.site];
    const bool is_told =
        site.blocks == 0 && span.size >= kSmallestSizeTold && span.site->account == Account::heap;
    site.only_block_size = is_told ? static_cast<int64_t>(span.size) : 0;
    site.resident += static_cast<int64_t>(resident_bytes(span, share_of_doubtful));
    site.blocks += std::lround(span.scale);
    site.is_estimate |= span.scale > 1 && span.site->owner_id == 0;
  }
}

int64_t bytes_of(std::span<const SmallBlocks> small) {
  int64_t total = 0;
  for (const SmallBlocks& blocks : small) total += blocks.bytes;
  return total;
}

// Small blocks get no more than there is room for, since they are estimated and never measured.
int64_t add_small_blocks(Census& census, std::span<const SmallBlocks> small, int64_t room) {
  const int64_t total = bytes_of(small);
  const double share = total > room ? static_cast<double>(room) / static_cast<double>(total) : 1;
  for (const SmallBlocks& blocks : small) {
    SiteBytes& site = census.sites[blocks.site];
    site.resident += static_cast<int64_t>(static_cast<double>(blocks.bytes) * share);
    site.blocks += blocks.count;
    site.is_estimate |= blocks.is_estimate;
    site.only_block_size = 0;
  }
  return std::min(total, room);
}

void split_off_live_blocks(Census& census, OwnerMemory& owner) {
  sys::measure_quickly(owner.blocks);
  int64_t& held = census.sites[owner.cached_site].resident;
  const int64_t live = std::min(resident_sum(owner.blocks, 1) + owner.small_bytes, held);
  held -= live;
  census.sites[owner.live_site].resident = live;
}

// Memory moves while it is measured, so the parts may add up to a little more than RSS.
void fit_to_rss(Census& census) {
  int64_t excess = std::accumulate(census.accounts.begin(), census.accounts.end(), -census.rss);
  if (excess < 0) census[Account::unknown] -= excess;
  for (const Account account :
       {Account::heap_freed, Account::unknown, Account::heap, Account::runtime_cached,
        Account::mappings, Account::files, Account::python_objects, Account::runtime_live,
        Account::stacks, Account::allocscope}) {
    const int64_t taken = std::clamp(excess, {}, census[account]);
    census[account] -= taken;
    excess -= taken;
  }
  decltype(census.accounts) of_sites{};
  for (const auto& [site, bytes] : census.sites) {
    of_sites[static_cast<size_t>(site->account)] += bytes.resident;
  }
  for (auto& [site, bytes] : census.sites) {
    const __int128 whole = of_sites[static_cast<size_t>(site->account)];
    if (const __int128 room = census[site->account]; whole > room) {
      bytes.resident = static_cast<int64_t>(bytes.resident * room / whole);
      bytes.distinct = std::min(bytes.distinct, bytes.resident);
    }
  }
}

}  // namespace

const MemorySite* CensusTaker::named_site(Account account, std::string_view label) {
  auto found = named_sites_.find(label);
  if (found == named_sites_.end()) {
    found = named_sites_.emplace(label, MemorySite{account}).first;
    found->second.label = found->first.c_str();
  }
  return &found->second;
}

void CensusTaker::survey(CensusInputs& inputs, std::vector<Span>& spans, Census& census) {
  const sys::MemoryMap map;
  sys::measure_exactly(spans);
  int64_t rss = 0;
  int64_t shared_with_others = 0;
  for (const sys::Mapping& mapping : map.mappings()) {
    rss += mapping.rss;
    census.pss += mapping.pss;
    if (mapping.inode == 0) shared_with_others += mapping.shared;
  }
  if (rss != 0) census.rss = rss;  // statm's figure lags by a few pages for each processor
  const int64_t doubtful = resident_sum(spans, 1) - resident_sum(spans, 0);
  survey_ = {.has_zero_pages = doubtful > shared_with_others + kNotableBytes, .is_made = true};
  if (doubtful > shared_with_others) {
    survey_.share_of_doubtful =
        static_cast<double>(shared_with_others) / static_cast<double>(doubtful);
  }
  const double share = survey_.share_of_doubtful;
  const Remainder remainder =
      Remainder::of(map.mappings(), spans, share, is_usual_malloc(inputs), inputs.recording);
  for (const auto& [path, bytes] : remainder.files) {
    if (bytes.resident == 0) continue;
    survey_.sites.emplace_back(named_site(Account::files, path),
                               SiteBytes{.resident = bytes.resident, .distinct = bytes.distinct});
  }
  for (const auto& [label, bytes] : {std::pair{"main thread", remainder.main_stack},
                                     {"other threads", remainder.other_stacks}}) {
    survey_.sites.emplace_back(named_site(Account::stacks, label), SiteBytes{.resident = bytes});
  }
  survey_.own_files = remainder.own_files;
  survey_.unnamed = std::max<int64_t>(remainder.unnamed, 0);
  survey_.own_at_the_time = inputs.own_heap_bytes;
  survey_.shared_at_the_time = inputs.memory.mapped_files - resident_sum(spans, share, true);
  survey_.rest_at_the_time = census.rss - resident_sum(spans, share);
}

Census CensusTaker::take(CensusInputs inputs, CensusReason reason) {
  Census census{.rss = inputs.memory.rss};
  std::vector<SmallBlocks> small;
  std::vector<Span> spans = outer_spans(inputs, small);
  survey_.has_zero_pages ? sys::measure_exactly(spans) : sys::measure_quickly(spans);
  const auto new_file_bytes = [&] {
    return inputs.memory.mapped_files - resident_sum(spans, survey_.share_of_doubtful, true) -
           survey_.shared_at_the_time;
  };
  const auto beyond_spans = [&] {
    return census.rss - resident_sum(spans, survey_.share_of_doubtful);
  };

  const int64_t start = sys::monotonic_ns();
  const int64_t notable = std::max(kNotableBytes, census.rss / 100);
  const int64_t change =
      std::max(std::abs(new_file_bytes()), std::abs(beyond_spans() - survey_.rest_at_the_time));
  // Spans that seem to hold more than RSS has room for have pages that were only read.
  const bool has_new_zero_pages =
      !survey_.has_zero_pages &&
      beyond_spans() - new_file_bytes() - survey_.shared_at_the_time < -2 * notable;
  // A peak must be named even if the budget is spent, unless little of it would be misnamed. New
  // memory that no block accounts for would pass for freed heap, but it may be threads' stacks.
  const int64_t unexplained =
      beyond_spans() - survey_.rest_at_the_time - (bytes_of(small) - survey_.small_at_the_time);
  const int64_t in_doubt = std::max(std::abs(new_file_bytes()), unexplained);
  const bool is_needed = reason == CensusReason::end || !survey_.is_made || has_new_zero_pages ||
                         (reason == CensusReason::peak && in_doubt > 5 * notable);
  if (is_needed || (change > notable && full_budget_.allows(start))) {
    survey(inputs, spans, census);
    survey_.small_at_the_time = bytes_of(small);
    full_budget_.spend(start, sys::monotonic_ns() - start);
  }

  add_spans(census, spans, survey_.share_of_doubtful);
  census[Account::files] = new_file_bytes();
  int64_t rest = beyond_spans() - census[Account::files] - survey_.own_files;
  for (const auto& [site, bytes] : survey_.sites) {
    census.sites[site] = bytes;
    rest -= bytes.resident;
  }
  // What is left is malloc's, or lies in mappings that have no name. Large blocks are such
  // mappings, and our own tables are the ones that come and go.
  const int64_t own_change = inputs.own_heap_bytes - survey_.own_at_the_time;
  int64_t unnamed = std::max<int64_t>(std::min(rest, survey_.unnamed + own_change), 0);
  int64_t in_malloc = std::max<int64_t>(rest - unnamed, 0);
  const auto take_from_heap = [&](int64_t bytes, int64_t& first, int64_t& second) {
    bytes = std::clamp(bytes, {}, first + second);
    second -= std::max<int64_t>(bytes - first, 0);
    first -= std::min(bytes, first);
    return bytes;
  };
  census[Account::allocscope] =
      survey_.own_files + take_from_heap(inputs.own_heap_bytes, unnamed, in_malloc);
  take_from_heap(add_small_blocks(census, small, in_malloc + unnamed), in_malloc, unnamed);
  const bool has_blocks = inputs.heap != nullptr && std::string_view(inputs.heap->mode()) != "off";
  if (!has_blocks && is_usual_malloc(inputs)) {  // malloc's own totals must do
    int64_t in_use = inputs.memory.heap_in_use - inputs.own_heap_bytes;
    for (const OwnerMemory& owner : inputs.owners) in_use -= owner.reserved_bytes;
    int64_t not_freed = std::max<int64_t>(in_malloc - inputs.memory.heap_free, 0);
    in_malloc -= not_freed;
    census[Account::heap] = take_from_heap(in_use, not_freed, unnamed);
    in_malloc += not_freed;
  } else if (!has_blocks) {
    census[Account::heap] = std::exchange(in_malloc, 0);
  }
  census[Account::heap_freed] = in_malloc;
  census[Account::unknown] = unnamed;

  for (OwnerMemory& owner : inputs.owners) {
    if (owner.cached_site != nullptr) split_off_live_blocks(census, owner);
  }
  for (const auto& [site, bytes] : census.sites) census[site->account] += bytes.resident;
  census[Account::files] = std::max<int64_t>(census[Account::files], 0);
  fit_to_rss(census);
  return census;
}

}  // namespace allocscope
