#pragma once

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
class Sampler {
 public:
  explicit Sampler(Journal& journal);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  void sample();
  // For phase boundaries: it passes when sampling has lately taken more than its share of time.
  void sample_if_due();

 private:
  void run();
  void take();  // needs the mutex
  void record(Metric metric, int64_t ref, int64_t value);

  Journal& journal_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  int64_t paid_until_ns_ = 0;
  std::map<std::pair<Metric, int64_t>, int64_t> last_;
  std::thread thread_;
};

}  // namespace allocscope
