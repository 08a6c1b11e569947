#include "core/sampler.hpp"

#include <chrono>

#include "core/journal.hpp"
#include "core/owner.hpp"

namespace allocscope {
namespace {
constexpr auto kInterval = std::chrono::milliseconds(10);
// mallinfo2 walks the free lists under malloc's locks, which is slow on a fragmented heap. So a
// sample buys a pause of this many times its cost, with some credit for a burst of phases.
constexpr int64_t kPausePerCost = 100;
constexpr int64_t kCreditNs = 200'000'000;
}  // namespace

Sampler::Sampler(Journal& journal) : journal_(journal) {
  sample();
  thread_ = std::thread([this] { run(); });
}

Sampler::~Sampler() {
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Sampler::sample() {
  const std::lock_guard guard(mutex_);
  take();
}

void Sampler::sample_if_due() {
  const std::lock_guard guard(mutex_);
  if (paid_until_ns_ <= sys::monotonic_ns() + kCreditNs) take();
}

void Sampler::run() {
  std::unique_lock guard(mutex_);
  while (!wake_.wait_for(guard, kInterval, [this] { return stopping_; })) {
    if (paid_until_ns_ <= sys::monotonic_ns() + (kCreditNs / 2)) take();
  }
}

void Sampler::take() {
  const int64_t start = sys::monotonic_ns();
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
  const int64_t cost = sys::monotonic_ns() - start;
  // RSS comes last and always, so that it closes a set of samples and marks the passing of time.
  record(Metric::mapped_files, 0, memory.mapped_files);
  record(Metric::heap_in_use, 0, memory.heap_in_use);
  record(Metric::heap_free, 0, memory.heap_free);
  record(Metric::own, 0, own & ~int64_t{0xffff});
  for (const auto& [device, backend] : devices) {
    if (const auto used = backend->device_used()) record(Metric::device_used, device, *used);
  }
  journal_.sample(Metric::rss, 0, memory.rss);
  // The cap keeps one preempted sample from silencing the next seconds.
  paid_until_ns_ = std::max(paid_until_ns_, start) + std::min(cost * kPausePerCost, kCreditNs);
}

void Sampler::record(Metric metric, int64_t ref, int64_t value) {
  const auto [entry, is_new] = last_.try_emplace({metric, ref}, value);
  if (is_new || std::exchange(entry->second, value) != value) journal_.sample(metric, ref, value);
}

}  // namespace allocscope
