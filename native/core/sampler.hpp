#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "core/event.hpp"

namespace allocscope {

class Journal;

// Records what the process and its devices use, beside what the owners account for.
//
// Its thread starts only when there is something to watch, and ends before a fork: a program that
// has one thread by itself should have one when it forks.
class Sampler {
 public:
  explicit Sampler(Journal& journal) : journal_(journal) {}

  // All but `is_asleep` need the journal's control mutex.
  // A `guest` samples less often, because the program is the user's and may run for months.
  void begin(bool is_guest);
  void sample();
  // For phase boundaries: it passes when sampling has lately taken more than its share of time.
  void sample_if_due();
  void start_thread();
  // The thread may start again after this many nanoseconds.
  void stop_thread(int64_t pause_ns);
  // Whether a recording is on and the thread is not running.
  [[nodiscard]] bool is_asleep() const { return is_asleep_.load(std::memory_order_relaxed); }
  void end();

 private:
  void run();
  void record(Metric metric, int64_t ref, int64_t value);

  Journal& journal_;
  bool is_on_ = false;
  bool is_guest_ = false;
  std::atomic<bool> is_asleep_ = false;
  int64_t paused_until_ns_ = 0;
  int64_t paid_until_ns_ = 0;
  int64_t last_rss_at_ns_ = 0;
  std::map<std::pair<Metric, int64_t>, int64_t> last_;

  std::mutex stop_mutex_;
  std::condition_variable stop_signal_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace allocscope
