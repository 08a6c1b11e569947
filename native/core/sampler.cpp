#include "core/sampler.hpp"

#include <cerrno>
#include <chrono>
#include <memory>

#include "core/journal.hpp"
#include "core/owner.hpp"

namespace allocscope {
namespace {
constexpr int64_t kMillisecondNs = 1'000'000;
constexpr int64_t kSecondNs = 1000 * kMillisecondNs;
constexpr int64_t kIntervalNs = 10 * kMillisecondNs;
constexpr int64_t kGuestIntervalNs = 25 * kMillisecondNs;
// A sample buys a pause of this many times its cost, once a first burst of samples is spent.
constexpr int64_t kPausePerCost = 100;
constexpr int64_t kGuestPausePerCost = 400;
constexpr int64_t kBurstNs = 25 * kMillisecondNs;
// What reading /proc costs on another thread, which this thread's CPU clock does not count.
constexpr int64_t kReadCostNs = 40'000;
constexpr int64_t kAttemptGapNs = 100'000;
constexpr int kAttemptsForPeak = 500;
constexpr Budget kMilestones(kPausePerCost, 2 * kBurstNs);
constexpr int64_t kPartsOfWork = 10;
constexpr int64_t kPartsOfHeap = 25;
constexpr int64_t kBriefLifeNs = kSecondNs / 2;
constexpr int64_t kBriefHeapGrowth = 8 << 20;
constexpr int64_t kBriefGrowth = 64 << 20;  // a child's RSS rises as it touches its libraries
constexpr int64_t kNotableHeapChange = 32 << 10;
}  // namespace

void Sampler::begin(bool is_guest, bool is_forked) {
  const Budget budget(is_guest ? kGuestPausePerCost : kPausePerCost, kBurstNs);
  pace_ = {budget, budget, budget, kMilestones, sys::monotonic_ns()};
  taker_.start_anew();
  // Freeing the parent's tables would copy their pages, and the child may be about to end.
  if (is_forked) std::construct_at(&writer_);
  writer_ = {};
  last_.clear();
  is_guest_ = is_guest;
  is_out_of_memory_ = false;
  peak_rss_ = 0;
  seen_high_water_ = sys::usage().high_water;
  pace_.high_water_at_start = seen_high_water_;
  pace_.tracked_bytes_at_start = heap_ == nullptr ? 0 : heap_->tracked_bytes();
  pace_.may_be_brief = is_forked;
  process_ = sys::process_id();
  is_asleep_ = true;
  journal_.note(std::string(R"({"heap":")") + (heap_ == nullptr ? "unavailable" : heap_->mode()) +
                "\"}");
  // Most of a program's children end, or run another program, before their first sample is due.
  due_at_ns_ = pace_.began_at_ns + kGuestIntervalNs;
  if (is_guest) return;
  sample(CensusReason::periodic);
  start_thread();
}

bool Sampler::is_brief_child() {
  pace_.may_be_brief = pace_.may_be_brief && is_asleep() && pace_.boundary_count == 0 &&
                       sys::monotonic_ns() < pace_.began_at_ns + kBriefLifeNs &&
                       sys::usage().high_water < pace_.high_water_at_start + kBriefGrowth &&
                       (heap_ == nullptr ||
                        heap_->tracked_bytes() < pace_.tracked_bytes_at_start + kBriefHeapGrowth);
  return pace_.may_be_brief;
}

void Sampler::end() {
  process_ = 0;
  due_at_ns_ = kNever;
  stop_thread(0);
}

void Sampler::start_thread() {
  if (!is_asleep() || sys::monotonic_ns() < pace_.paused_until_ns) return;
  const sys::SignalsBlocked inherited;  // the program's signals go to the program's threads
  stopping_ = false;
  const auto run = [](void* sampler) -> void* {
    static_cast<Sampler*>(sampler)->run();
    return nullptr;
  };
  if (thread_.start(run, this)) {
    is_asleep_ = false;
  } else {
    pace_.paused_until_ns = sys::monotonic_ns() + kSecondNs;
  }
}

void Sampler::stop_thread(int64_t pause_ns) {
  if (thread_.is_running()) {
    {
      const std::lock_guard guard(stop_mutex_);
      stopping_ = true;
    }
    stop_signal_.notify_one();
    const sys::CancellationOff not_cancelled;
    thread_.join();
  }
  is_asleep_ = process_ != 0;
  pace_.paused_until_ns = std::max(pace_.paused_until_ns, sys::monotonic_ns() + pause_ns);
}

void Sampler::run() {
  sys::name_thread("allocscope");
  const std::chrono::nanoseconds interval(is_guest_ ? kGuestIntervalNs : kIntervalNs);
  std::unique_lock guard(stop_mutex_);
  while (!stop_signal_.wait_for(guard, interval, [this] { return stopping_; })) {
    // It never waits for this mutex, whose holder may be waiting for this thread to end.
    const std::unique_lock control(journal_.control_, std::try_to_lock);
    if (!control) continue;
    if (sys::monotonic_ns() >= due_at_ns_) sample_periodically();
    check_(false);
  }
}

void Sampler::sample_periodically() {
  due_at_ns_ = sys::monotonic_ns() + kIntervalNs;
  if (is_brief_child()) return;
  sample_within(pace_.periodic);
  if (heap_ == nullptr || pace_.boundary_count > 0) return;
  // Where there are no runs, only the heap's own growth shows that work is being done.
  const int64_t gain = heap_->tracked_bytes() - pace_.last_tracked_bytes;
  if (gain >= std::max(kLeastPeakStep, pace_.last_tracked_bytes / kPartsOfHeap)) {
    sample_within(pace_.milestones);
  }
}

void Sampler::sample_if_due() {
  if (process_ == 0) return;
  if (++pace_.boundary_count == 1) {  // start-up may have spent these
    pace_.milestones = kMilestones;
    taker_.renew_budget();
  }
  const bool has_changed =
      heap_ != nullptr &&
      std::abs(heap_->tracked_bytes() - pace_.last_tracked_bytes) >= kNotableHeapChange;
  if (!is_guest_ || has_changed || sys::monotonic_ns() >= due_at_ns_) {
    sample_within(pace_.boundaries);
  }
  // To judge growth, samples must be spread over the work, however little time it takes.
  const int64_t since_sample = pace_.boundary_count - pace_.boundary_count_at_sample;
  if (since_sample > pace_.boundary_count / kPartsOfWork) sample_within(pace_.milestones);
}

void Sampler::sample_within(Budget& budget) {
  const int64_t start = sys::monotonic_ns();
  if (!budget.allows(start)) return;
  const int64_t cpu_at_start = sys::thread_cpu_ns();
  sample(CensusReason::periodic);
  budget.spend(start, sys::thread_cpu_ns() - cpu_at_start + kReadCostNs);
}

// The caller may itself hold any of the journal's locks, so it cannot wait for them for long.
std::unique_lock<std::mutex> Sampler::take_control(int attempts) {
  std::unique_lock control(journal_.control_, std::defer_lock);
  if (process_ != sys::process_id()) return control;  // also in a child that clone made
  for (; !control.try_lock() && attempts > 1; --attempts) sys::sleep_ns(kAttemptGapNs);
  for (const Lane& lane : journal_.lanes_) {
    for (attempts = 100; control && lane.is_held(); --attempts) {
      attempts == 0 ? control.unlock() : sys::sleep_ns(0);
    }
  }
  if (control && process_ == 0) control.unlock();
  return control;
}

void Sampler::sample_in_passing(int64_t now_ns) {
  if (now_ns < due_at_ns_.load(std::memory_order_relaxed) || !is_asleep()) return;
  if (const auto control = take_control(1)) {
    sample_periodically();
    check_(true);
  }
}

// The kernel's high-water mark is cheap to ask for, and RSS is not. But the mark may be left from
// an earlier program of this process, and below it only page faults tell that RSS may have grown.
void Sampler::look_for_peak() {
  if (process_.load(std::memory_order_relaxed) == 0) return;
  const int64_t step = std::max(kLeastPeakStep, peak_rss_ / 100);
  const sys::Usage usage = sys::usage();
  const bool is_new_mark = usage.high_water >= seen_high_water_ + kLeastPeakStep;
  if (usage.high_water < peak_rss_ + step || (!is_new_mark && usage.faults == seen_faults_)) return;
  const int program_errno = errno;
  if (const auto control = take_control(is_new_mark ? kAttemptsForPeak : 1)) {
    const int64_t now = sys::monotonic_ns();
    if (is_new_mark || pace_.peaks.allows(now)) {
      seen_high_water_ = usage.high_water;
      seen_faults_ = usage.faults;
      if (!is_new_mark) pace_.peaks.spend(now, kReadCostNs);
      if (!is_brief_child() && sys::resident_bytes() >= peak_rss_ + step)
        sample(CensusReason::peak);
    }
  }
  errno = program_errno;
}

CensusInputs Sampler::gather(std::map<int, const Backend*>& devices) {
  CensusInputs inputs{.memory = sys::process_memory(), .heap = heap_};
  for (Owner* owner : journal_.unreleased_owners()) {
    const Journal::Guard guard(owner->lane_);
    journal_.ledger_bytes_ -= owner->ledger_.shrink();
    const BackendTraits& traits = owner->backend().traits();
    if (traits.is_sampled) devices[traits.device] = &owner->backend();
    if (traits.is_readable && traits.device < 0) inputs.owners.push_back(owner->memory());
  }
  inputs.own_heap_bytes = heap_ == nullptr ? journal_.ledger_bytes_.load() : heap_->own_bytes();
  inputs.recording = to_address(&journal_.recorder_->header());
  return inputs;
}

void Sampler::sample(CensusReason reason) try {
  if (is_out_of_memory_ || process_ == 0) return;
  const int64_t start = sys::monotonic_ns();
  // A long recording needs no fine detail: this gives it 100 samples each time its length doubles.
  const int64_t interval = std::min((start - pace_.began_at_ns) / 144, kSecondNs);
  due_at_ns_ = start + (is_guest_ ? std::max(interval, kGuestIntervalNs) : 0);
  pace_.boundary_count_at_sample = pace_.boundary_count;
  pace_.may_be_brief = false;
  if (heap_ != nullptr) {
    pace_.last_tracked_bytes = heap_->tracked_bytes();
    heap_->shrink();
  }
  std::map<int, const Backend*> devices;
  CensusInputs inputs = gather(devices);
  const sys::ProcessMemory memory = inputs.memory;
  if (memory.rss == 0) return;  // there is no /proc
  Census census = taker_.take(std::move(inputs), reason);
  peak_rss_ = std::max<int64_t>(peak_rss_, census.rss);
  record(Metric::mapped_files, 0, memory.mapped_files);
  record(Metric::heap_in_use, 0, memory.heap_in_use);
  record(Metric::heap_free, 0, memory.heap_free);
  record(Metric::own, 0, census[Account::allocscope] & ~int64_t{0xffff});
  for (const auto& [device, backend] : devices) {
    if (const auto used = backend->device_used()) record(Metric::device_used, device, *used);
  }
  // RSS closes a set of samples, and is repeated even if unchanged to mark the passing of time.
  if (!is_guest_ || start - pace_.last_rss_at_ns >= kSecondNs / 4) {
    last_.erase({Metric::rss, 0});
    pace_.last_rss_at_ns = start;
  }
  record(Metric::rss, 0, census.rss);
  const CensusWriter::Changes changes = writer_.changes_to(std::move(census), reason);
  if (!changes.definitions.empty()) journal_.note(changes.definitions);
  const Journal::Guard guard(journal_.lock_);
  for (const Event& event : changes.events) journal_.write(event, 0);
} catch (const std::bad_alloc&) {
  is_out_of_memory_ = true;  // later changes would be to values that were never written
}

void Sampler::record(Metric metric, int64_t ref, int64_t value) {
  const auto [entry, is_new] = last_.try_emplace({metric, ref}, value);
  if (is_new || std::exchange(entry->second, value) != value) journal_.sample(metric, ref, value);
}

}  // namespace allocscope
