#include "preload/heap/tracker.hpp"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <mutex>

#include "preload/next.hpp"

namespace allocscope::heap {
namespace {

using preload::HeapMode;
using Guard = std::lock_guard<SpinLock>;

// Blocks from further stacks keep their account, and lose their frames.
constexpr size_t kMostSites = 1 << 17;
static_assert(2 * kMostSites <= HotBlocks::kSiteNumberCount);
// Recursion in native code makes stacks without end. So from each of these counts of sites on, a
// stack has fewer native frames, unless its block is large.
constexpr std::array<std::pair<size_t, size_t>, 3> kShorterStacks{
    {{kMostSites / 4, 12}, {kMostSites / 2, 5}, {kMostSites * 3 / 4, 1}}};
constexpr int64_t kLeastHotGrowth = 512 << 10;
constexpr size_t kPythonArenaBytes = 1 << 20;
// From 3.11 on, the interpreter maps smaller pieces for the frames of each thread.
constexpr size_t kSmallestPythonArena = 256 << 10;

MemorySite& site_in(const Ledger::Entry& entry) {
  return *static_cast<MemorySite*>(to_pointer(entry.block.token));
}

// An executable's own malloc comes before ours. Its address does not tell: an executable that is
// not position-independent gives an address of its own to a function that it only points to.
bool reaches_sampler() {
  constexpr int64_t kBytesToSample = 1000;
  this_thread.bytes_to_sample = kBytesToSample;
  preload::find_global<void(void*)>("free")(preload::find_global<void*(size_t)>("malloc")(1));
  return this_thread.bytes_to_sample != kBytesToSample;
}

}  // namespace

constinit std::atomic<int64_t> own_heap_bytes = 0;

Tracker::Tracker() : own_code_(CodeRange::around(this)) {}

[[gnu::noinline]] Tracker* Tracker::make() {
  if (environ == nullptr) return nullptr;
  const Inside inside;
  static auto* const made = (find_allocator(), new (in_storage()) Tracker);
  is_made_ = true;
  return made;
}

void Tracker::configure(const preload::Settings* settings) {
  if (settings == nullptr) return stop();
  python_.find_interpreter();
  if (settings->python_objects) PythonFrames::use_malloc_for_objects();
  start(reaches_sampler() ? settings->heap : HeapMode::off);
}

void Tracker::start(HeapMode mode) {
  mode_ = chosen_mode_ = mode;
  this_thread.bytes_to_sample = 0;
  Journal::instance().use_heap(*this);
  journal_ = &Journal::instance();
}

void Tracker::before_fork() {
  this_thread.is_inside = true;
  native_.before_fork();
  lock_.lock();
  for (Shard& shard : shards_) shard.lock.lock();
}

void Tracker::after_fork(bool is_child) {
  for (Shard& shard : shards_) shard.lock.unlock();
  lock_.unlock();
  native_.after_fork(is_child);
  if (is_child) this_thread.random = 0;
  this_thread.is_inside = false;
}

Site& Tracker::site_of(const Caller& caller, const PythonFrames::Position& position, size_t size,
                       MemorySite labels) {
  Stack stack(size >= kLargeBlock ? Stack::kMostNative
                                  : most_native_frames_.load(std::memory_order_relaxed));
  native_.add_to(stack, caller, python_.native_limit(position));
  python_.add_to(stack, position);
  const uint64_t of_account = mix(0, static_cast<uint64_t>(labels.account));
  uint64_t key = mix(mix(stack.hash() + of_account, to_address(labels.model)), labels.block_bytes);
  if (Site* known = site_index_.find(key | 1)) return *known;
  const Guard guard(lock_);
  if (sites_.size() < kMostSites) {
    labels.frames = PackedFrames(stack.frames());
  } else {
    key = of_account;
    labels = {labels.account};
  }
  if (Site* known = site_index_.find(key | 1)) return *known;
  for (const auto& [site_count, frame_count] : kShorterStacks) {
    if (sites_.size() == site_count) most_native_frames_ = frame_count;
  }
  Site& site = sites_.emplace_back();
  static_cast<MemorySite&>(site) = std::move(labels);
  site.number = static_cast<uint32_t>(sites_.size());
  return *site_index_.insert(key | 1, &site);
}

int64_t Tracker::count(Shard& shard, const Ledger::Entry& entry, int sign) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const auto weight = std::bit_cast<Weight>(entry.id);
  const auto footprint = static_cast<double>(entry.block.size + weight.padding);
  const auto bytes = static_cast<int64_t>(footprint * weight.scale);
  shard.bytes.store(shard.bytes.load(kRelaxed) + (sign * bytes), kRelaxed);
  tracked_addresses.change(entry.block.address, sign);
  if (site_in(entry).owner_id != 0) return bytes;
  Site& site = static_cast<Site&>(site_in(entry));
  if (entry.block.size < kSmallestMeasured) {
    site.small_bytes.fetch_add(sign * bytes, kRelaxed);
    site.small_count.fetch_add(sign * (weight.scale == 1 ? 1 : std::lround(weight.scale)),
                               kRelaxed);
  }
  if (weight.scale > 1 || entry.block.size >= kMediumBlock) {
    site.block_count.fetch_add(sign, kRelaxed);
    if (weight.scale > 1) site.has_samples.store(true, kRelaxed);
  }
  return bytes;
}

int64_t Tracker::erase(Shard& shard, Address address) {
  for (Ledger* ledger : {&shard.small, &shard.measured}) {
    if (const auto entry = ledger->extract(address)) return count(shard, *entry, -1);
  }
  return 0;
}

Site* Tracker::add(void* block, size_t size, float scale, const Caller& caller,
                   const PythonFrames::Position& position) {
  const HeapLabels labels =
      native_.is_delicate(caller.address) ? HeapLabels{} : Journal::heap_labels();
  if (labels.owner != nullptr) {
    // The owner's own ledger has its live blocks.
    if (labels.owner->account != Account::runtime_live) add_at(*labels.owner, block, size, scale);
    return nullptr;
  }
  const bool is_weights = labels.model != nullptr && size >= kLargeBlock;
  Site& site = site_of(
      caller, position, size,
      {.model = labels.model == nullptr ? "" : labels.model, .block_bytes = is_weights ? size : 0});
  add_at(site, block, size, scale);
  return &site;
}

bool Tracker::make_room_for_hot(Address address) {
  if (hot_blocks.can_cover(address)) {
    const Inside inside;
    const Guard guard(lock_);
    hot_blocks.cover(address);
  }
  return hot_blocks.covers(address);
}

void Tracker::count_hot_bytes(int64_t change) {
  if (change == 0) return;
  const int64_t bytes = hot_bytes_ += change;
  const int64_t counted = hot_bytes_counted_by_site_;
  if (change < 0 || bytes < counted + std::max(kLeastHotGrowth, counted / 16)) return;
  hot_bytes_counted_by_site_ = bytes;
  const Guard guard(lock_);
  for (Site& site : sites_) site.hot_bytes.store(0, std::memory_order_relaxed);
  hot_blocks.for_each([&](const HotBlocks::Entry& block) {
    sites_[block.site_number - 1].hot_bytes += static_cast<int64_t>(block.size);
  });
}

void Tracker::add_at(const MemorySite& site, void* block, size_t size, float scale) {
  const size_t padding = std::clamp<size_t>(footprint(block, size), size, size + UINT16_MAX) - size;
  const Ledger::Entry entry{{to_address(block), size, to_address(&site)},
                            std::bit_cast<int64_t>(Weight{scale, static_cast<uint32_t>(padding)})};
  Shard& shard = shard_of(entry.block.address);
  Ledger& ledger = size < kSmallestMeasured && site.owner_id == 0 ? shard.small : shard.measured;
  const Guard guard(shard.lock);
  // An earlier block here may have been freed by a function that is not interposed.
  if (tracked_addresses.may_have(block)) erase(shard, entry.block.address);
  if (ledger.is_full()) ledger.grow();
  ledger.insert(entry);
  count(shard, entry, 1);
}

void Tracker::remove(Address address) {
  Shard& shard = shard_of(address);
  uint64_t bytes = 0;
  bool is_large = false;
  {
    const Guard guard(shard.lock);
    const Ledger::Entry* entry = shard.measured.find(address);
    bytes = entry == nullptr ? 0 : entry->block.size;
    is_large = bytes >= kLargeBlock;
    if (!is_large) {
      // The others that a thinned sample stands for are handed out again at once, and stay in RSS.
      bytes = std::min<uint64_t>(erase(shard, address), std::max(bytes, kMeanSampleGap));
    }
  }
  before_release(bytes);
  if (!is_large) return;
  const Guard guard(shard.lock);
  erase(shard, address);  // only now, so that a census of the peak has seen it
}

void Tracker::add_mapping(Address start, size_t size, bool is_shared, const Caller& caller) {
  const bool is_arena =
      !is_shared && size <= kPythonArenaBytes && python_.is_interpreter(caller.address);
  const HeapLabels labels = Journal::heap_labels();
  if (labels.owner != nullptr || (!is_arena && heap_mode() == HeapMode::off)) return;
  const MemorySite* site = is_arena
                               ? (size < kSmallestPythonArena ? &python_frames_ : &python_arenas_)
                               : &site_of(caller, python_.position(), size,
                                          {.account = Account::mappings,
                                           .model = labels.model == nullptr ? "" : labels.model});
  restore_mapping({.start = start, .size = size, .site = site, .is_shared = is_shared});
}

void Tracker::restore_mapping(const Span& span) {
  const Guard guard(lock_);
  mappings_[span.start] = span;
  mapped_bytes_ += static_cast<int64_t>(span.size);
}

Span Tracker::remove_mappings(Address start, size_t size) {
  const Address end = start + size;
  const Guard guard(lock_);
  Span removed;
  auto at = mappings_.lower_bound(start);
  if (at != mappings_.begin()) --at;
  while (at != mappings_.end() && at->first < end) {
    const Span old = at->second;
    const Address old_end = old.start + old.size;
    if (old_end <= start) {
      ++at;
      continue;
    }
    removed = old;
    at = mappings_.erase(at);
    mapped_bytes_ -= static_cast<int64_t>(std::min(old_end, end) - std::max(old.start, start));
    if (old.start < start) (mappings_[old.start] = old).size = start - old.start;
    if (old_end > end) mappings_[end] = {end, old_end - end, old.site, 1, old.is_shared};
  }
  return removed;
}

void Tracker::take_census_if_due(const Caller& caller) {
  Journal* journal = journal_.load(std::memory_order_relaxed);
  if (journal != nullptr && !native_.is_delicate(caller.address)) {
    journal->sample_in_passing(sys::coarse_monotonic_ns());
  }
}

const char* Tracker::mode() const {
  if (chosen_mode_ == HeapMode::off) return "off";
  return chosen_mode_ == HeapMode::all ? "all" : "sampled";
}

void Tracker::list(std::vector<Span>& spans, std::vector<SmallBlocks>& small) {
  const Inside inside;
  const bool has_blocks = chosen_mode_ != HeapMode::off;
  for (Shard& shard : has_blocks ? shards_ : std::span<Shard>{}) {
    const Guard guard(shard.lock);
    shard.measured.for_each([&](const Ledger::Entry& entry) {
      const Block& block = entry.block;
      spans.push_back(
          {block.address, block.size, &site_in(entry), std::bit_cast<Weight>(entry.id).scale});
    });
  }
  const Guard guard(lock_);
  hot_blocks.for_each([&](const HotBlocks::Entry& block) {
    const Site* site = &sites_[block.site_number - 1];
    if (block.size >= kSmallestMeasured) return spans.push_back({block.address, block.size, site});
    if (small.empty() || small.back().site != site) small.push_back({site});
    small.back().bytes += static_cast<int64_t>(block.size);
    ++small.back().count;
  });
  for (const auto& [start, span] : mappings_) spans.push_back(span);
  for (const Site& site : sites_) {
    if (!has_blocks || site.small_count <= 0) continue;
    small.push_back({&site, site.small_bytes, site.small_count, site.has_samples});
  }
}

std::vector<HeapBlock> Tracker::blocks() {
  const Inside inside;
  std::vector<HeapBlock> found;
  const auto take = [&](const Ledger::Entry& entry) {
    const Block& block = entry.block;
    const double weighted = static_cast<double>(block.size) * std::bit_cast<Weight>(entry.id).scale;
    found.push_back({block.address, block.size, static_cast<uint64_t>(weighted), &site_in(entry)});
  };
  for (Shard& shard : shards_) {
    const Guard guard(shard.lock);
    shard.small.for_each(take);
    shard.measured.for_each(take);
  }
  const Guard guard(lock_);
  hot_blocks.for_each([&](const HotBlocks::Entry& block) {
    found.push_back({block.address, block.size, block.size, &sites_[block.site_number - 1]});
  });
  for (const auto& [start, span] : mappings_) {
    if (span.site != &python_arenas_) found.push_back({start, span.size, span.size, span.site});
  }
  return found;
}

int64_t Tracker::tracked_bytes() const {
  int64_t bytes = mapped_bytes_ + hot_bytes_;
  for (const Shard& shard : shards_) bytes += shard.bytes.load(std::memory_order_relaxed);
  return bytes;
}

}  // namespace allocscope::heap
