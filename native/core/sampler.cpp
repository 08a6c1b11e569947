#include "core/sampler.hpp"

#include <chrono>
#include <system_error>

#include "core/journal.hpp"
#include "core/owner.hpp"

namespace allocscope {
namespace {
constexpr auto kInterval = std::chrono::milliseconds(10);
constexpr auto kGuestInterval = std::chrono::milliseconds(25);
constexpr int64_t kSecondNs = 1'000'000'000;
// mallinfo2 walks the free lists under malloc's locks, which is slow on a fragmented heap. So a
// sample buys a pause of this many times its cost, with some credit for a burst of phases.
constexpr int64_t kPausePerCost = 100;
constexpr int64_t kCreditNs = 200'000'000;
// What reading /proc costs on another thread, which this thread's CPU clock does not count.
constexpr int64_t kReadCostNs = 40'000;
}  // namespace

void Sampler::begin(bool is_guest) {
  is_on_ = is_asleep_ = true;
  is_guest_ = is_guest;
  paused_until_ns_ = paid_until_ns_ = 0;
  last_.clear();
  sample();
  if (!is_guest) start_thread();
}

void Sampler::end() {
  is_on_ = false;
  stop_thread(0);
}

void Sampler::start_thread() {
  if (!is_asleep() || sys::monotonic_ns() < paused_until_ns_) return;
  const sys::SignalsBlocked inherited;  // the program's signals go to the program's threads
  stopping_ = false;
  try {
    thread_ = std::thread([this] { run(); });
    is_asleep_ = false;
  } catch (const std::system_error&) {
    paused_until_ns_ = sys::monotonic_ns() + kSecondNs;
  }
}

void Sampler::stop_thread(int64_t pause_ns) {
  if (thread_.joinable()) {
    {
      const std::lock_guard guard(stop_mutex_);
      stopping_ = true;
    }
    stop_signal_.notify_one();
    const sys::CancellationOff not_cancelled;
    thread_.join();
  }
  is_asleep_ = is_on_;
  paused_until_ns_ = std::max(paused_until_ns_, sys::monotonic_ns() + pause_ns);
}

void Sampler::sample_if_due() {
  if (is_on_ && paid_until_ns_ <= sys::monotonic_ns() + kCreditNs) sample();
}

void Sampler::run() {
  sys::name_thread("allocscope");
  const auto interval = is_guest_ ? kGuestInterval : kInterval;
  std::unique_lock guard(stop_mutex_);
  while (!stop_signal_.wait_for(guard, interval, [this] { return stopping_; })) {
    // It never waits for this mutex, whose holder may be waiting for this thread to end.
    const std::unique_lock control(journal_.control_, std::try_to_lock);
    if (control && paid_until_ns_ <= sys::monotonic_ns() + (kCreditNs / 2)) sample();
  }
}

void Sampler::sample() {
  const int64_t start = sys::monotonic_ns();
  const int64_t cpu_at_start = sys::thread_cpu_ns();
  const sys::ProcessMemory memory = sys::process_memory();
  std::map<int, const Backend*> devices;
  int64_t own = 0;
  {
    const Journal::Guard guard(journal_.lock_);
    own = journal_.ledger_bytes_ + journal_.recorder_->mapped_bytes();
    for (const auto& [id, owner] : journal_.unreleased_) {
      const Backend& backend = owner->backend();
      if (backend.traits().is_sampled) devices[backend.traits().device] = &backend;
    }
  }
  const int64_t cost = sys::thread_cpu_ns() - cpu_at_start + kReadCostNs;
  record(Metric::mapped_files, 0, memory.mapped_files);
  record(Metric::heap_in_use, 0, memory.heap_in_use);
  record(Metric::heap_free, 0, memory.heap_free);
  record(Metric::own, 0, own & ~int64_t{0xffff});
  for (const auto& [device, backend] : devices) {
    if (const auto used = backend->device_used()) record(Metric::device_used, device, *used);
  }
  // RSS closes a set of samples, and is repeated even if unchanged to mark the passing of time.
  if (!is_guest_ || start - last_rss_at_ns_ >= kSecondNs / 4) {
    last_.erase({Metric::rss, 0});
    last_rss_at_ns_ = start;
  }
  if (memory.rss != 0) record(Metric::rss, 0, memory.rss);
  paid_until_ns_ = std::max(paid_until_ns_, start) + (cost * kPausePerCost);
}

void Sampler::record(Metric metric, int64_t ref, int64_t value) {
  const auto [entry, is_new] = last_.try_emplace({metric, ref}, value);
  if (is_new || std::exchange(entry->second, value) != value) journal_.sample(metric, ref, value);
}

}  // namespace allocscope
