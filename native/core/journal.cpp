#include "core/journal.hpp"

#include <stdexcept>
#include <tuple>

#include "core/owner.hpp"

namespace allocscope {
namespace {
constexpr int kGenerationShift = 40;
}

Journal& Journal::instance() {
  // Never destroyed: runtimes free their memory during exit, after static destructors.
  static auto* const journal = new Journal;
  return *journal;
}

Journal::Journal() {
  sys::on_fork(
      [] {
        instance().control_.lock();
        instance().lock_.lock();
      },
      [] {
        instance().lock_.unlock();
        instance().control_.unlock();
      },
      [] {
        // The file is the parent's, and the sampler's thread does not exist here.
        Journal& journal = instance();
        journal.recorder_.reset();
        std::ignore = journal.sampler_.release();
        this_thread() = {};
        journal.lock_.unlock();
        journal.control_.unlock();
      });
}

void Journal::start(const std::string& path) {
  const std::lock_guard control(control_);
  if (sampler_) throw std::runtime_error("this process is already being recorded");
  auto recorder = std::make_unique<Recorder>(path);
  {
    const Guard guard(lock_);
    recorder_ = std::move(recorder);
    ++generation_;
    allocation_count_ = segment_count_ = owner_count_ = 0;
    for (const auto& [id, owner] : unreleased_) owner->announce();
  }
  try {
    sampler_ = std::make_unique<Sampler>(*this);
  } catch (...) {
    // With no thread to be had, the recording would run on where `stop` cannot end it.
    const Guard guard(lock_);
    recorder_.reset();
    throw;
  }
}

void Journal::stop() {
  const std::lock_guard control(control_);
  if (!sampler_) return;
  sampler_->sample();
  sampler_.reset();
  const Guard guard(lock_);
  recorder_->close();
  recorder_.reset();
}

bool Journal::is_recording() {
  const Guard guard(lock_);
  return recorder_ != nullptr;
}

uint64_t Journal::begin_phase(const PhaseStart& phase) {
  const Guard guard(lock_);
  if (!recorder_) return 0;
  const bool has_owner = phase.owner != nullptr && phase.owner->generation_ == generation_;
  const int64_t name = text(phase.name);
  const int64_t line = intern(phase.line);
  write({Kind::phase_begin, phase.is_run, name, intern(phase.shapes)},
        has_owner ? phase.owner->number_ : 0);
  if (line != 0) write({Kind::site, 0, line}, 0);
  return (uint64_t{generation_} << kGenerationShift) | static_cast<uint64_t>(name);
}

void Journal::end_phase(uint64_t phase) {
  const Guard guard(lock_);
  const uint64_t name = phase ^ (uint64_t{generation_} << kGenerationShift);
  if ((name >> kGenerationShift) == 0) write({Kind::phase_end, 0, static_cast<int64_t>(name)}, 0);
}

void Journal::note(std::string_view json) {
  const Guard guard(lock_);
  write({Kind::note, 0, text(json)}, 0);
}

void Journal::sample(Metric metric, int64_t ref, int64_t value) {
  const Guard guard(lock_);
  write({Kind::sample, static_cast<uint8_t>(metric), ref, value}, 0);
}

void Journal::sample_now() {
  const std::lock_guard control(control_);
  if (sampler_) sampler_->sample_if_due();
}

int64_t Journal::now() {
  const Guard guard(lock_);
  return recorder_ ? recorder_->now() : 0;
}

void Journal::number(Thread& thread) {
  last_thread_ = static_cast<uint16_t>((last_thread_ % UINT16_MAX) + 1);
  threads_[sys::thread_id()] = thread.number = last_thread_;
}

uint16_t Journal::thread_number(int64_t kernel_id) {
  const Guard guard(lock_);
  const auto found = threads_.find(kernel_id);
  return found == threads_.end() ? 0 : found->second;
}

void Journal::set_site(std::string_view site) {
  const Guard guard(lock_);
  Thread& thread = this_thread();
  thread.site = intern(site);
  thread.site_generation = thread.site == 0 ? 0 : generation_;
}

}  // namespace allocscope
