// The tracked heap blocks and mappings of the process, with their sites.
#pragma once

#include <array>
#include <deque>
#include <map>

#include "core/journal.hpp"
#include "core/ledger.hpp"
#include "preload/heap/python_frames.hpp"
#include "preload/heap/sampling.hpp"
#include "preload/settings.hpp"

namespace allocscope::heap {

struct Site : MemorySite {
  // Each counts tracked blocks. The first two are weighted, and are of small blocks only.
  std::atomic<int64_t> small_bytes = 0;
  std::atomic<int64_t> small_count = 0;
  std::atomic<int64_t> block_count = 0;
  std::atomic<bool> has_samples = false;
  std::atomic<int64_t> hot_bytes = 0;  // when the hot blocks last reached a new height
  uint32_t number = 0;                 // from 1
};

// What our own code has from malloc. It is never sampled.
extern constinit std::atomic<int64_t> own_heap_bytes;

// Never destroyed. Callers are `Inside`, so nothing that it calls can come back into it.
class [[gnu::visibility("hidden")]] Tracker final : public HeapSource {
 public:
  // Null until the C library has started. It samples until it is told otherwise, because other
  // libraries' constructors run before ours.
  static Tracker* instance() {
    return is_made_.load(std::memory_order_acquire) ? in_storage() : make();
  }
  // For a caller that knows that something is tracked already.
  static Tracker& made() { return *in_storage(); }
  void configure(const preload::Settings* settings);
  void start(preload::HeapMode mode);
  // For the end of the recording, after which Python's frames must not be read.
  void stop() {
    mode_ = preload::HeapMode::off;
    is_stopped_ = true;
    python_.stop();
  }

  [[nodiscard]] preload::HeapMode heap_mode() const {
    return mode_.load(std::memory_order_relaxed);
  }
  PythonFrames& python() { return python_; }
  [[nodiscard]] bool tracks_mappings_of(const void* caller) const {
    return !is_stopped_ && !own_code_.has(caller);
  }

  // The block stands for `scale` blocks. Gives its site, or null for an owner's.
  Site* add(void* block, size_t size, float scale, const Caller& caller,
            const PythonFrames::Position& position);
  // The same for a block whose site is known.
  void add_at(const MemorySite& site, void* block, size_t size, float scale);
  // Lets the hot blocks have this address. False if their table is full.
  bool make_room_for_hot(Address address);
  // Threads tell of changes to the hot blocks in batches.
  void count_hot_bytes(int64_t change);
  // For a block that is not among the hot blocks.
  void remove(Address address);
  void add_mapping(Address start, size_t size, bool is_shared, const Caller& caller);
  // Gives one of the mappings that lay there, or a span without a site.
  Span remove_mappings(Address start, size_t size);
  void restore_mapping(const Span& span);
  void before_release(uint64_t bytes) const {
    if (Journal* journal = journal_.load(std::memory_order_relaxed)) journal->before_release(bytes);
  }
  void take_census_if_due(const Caller& caller);

  [[nodiscard]] const char* mode() const override;
  [[nodiscard]] bool is_usual_malloc() const override { return next.is_usual; }
  void shrink() override { native_.drop_unwind_tables(); }
  void list(std::vector<Span>& spans, std::vector<SmallBlocks>& small) override;
  std::vector<HeapBlock> blocks() override;
  [[nodiscard]] int64_t tracked_bytes() const override;
  [[nodiscard]] int64_t own_bytes() const override { return own_heap_bytes; }
  void before_fork() override;
  void after_fork(bool is_child) override;

 private:
  // In a ledger's entry, the block's token is its site and the id is its `Weight`.
  struct Weight {
    float scale;
    uint32_t padding;
  };
  struct alignas(64) Shard {
    SpinLock lock;
    std::atomic<int64_t> bytes = 0;
    Ledger small;
    Ledger measured;
  };

  Tracker();
  static Tracker* make();
  // A fixed address spares each of malloc's rare paths a load that all its others would wait for.
  static Tracker* in_storage() {
    alignas(Tracker) static constinit std::array<std::byte, sizeof(Tracker)> storage{};
    return std::launder(reinterpret_cast<Tracker*>(storage.data()));
  }
  Shard& shard_of(Address address) {
    return shards_[AddressFilter::index(address) % shards_.size()];
  }
  Site& site_of(const Caller& caller, const PythonFrames::Position& position, size_t size,
                MemorySite labels);
  static int64_t count(Shard& shard, const Ledger::Entry& entry, int sign);
  static int64_t erase(Shard& shard, Address address);

  static inline constinit std::atomic<bool> is_made_ = false;
  std::atomic<preload::HeapMode> mode_ = preload::HeapMode::sampled;
  preload::HeapMode chosen_mode_ = preload::HeapMode::sampled;
  std::atomic<Journal*> journal_ = nullptr;
  std::atomic<size_t> most_native_frames_ = Stack::kMostNative;
  std::atomic<bool> is_stopped_ = false;
  CodeRange own_code_;
  std::array<Shard, 8> shards_;
  std::atomic<int64_t> hot_bytes_ = 0;
  std::atomic<int64_t> hot_bytes_counted_by_site_ = 0;

  SpinLock lock_;  // for all that follows
  NativeFrames native_{lock_};
  PythonFrames python_{lock_};
  GrowingMap<Site> site_index_;
  std::deque<Site> sites_;
  std::map<Address, Span> mappings_;
  std::atomic<int64_t> mapped_bytes_ = 0;
  const MemorySite python_arenas_{Account::python_objects};
  const MemorySite python_frames_{.account = Account::stacks, .label = "Python's frames"};
};

}  // namespace allocscope::heap
