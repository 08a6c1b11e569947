// Many threads against the engine, through allocscope.h alone: `stress SCENARIO SEED FOLDER`.
//
// The seed fixes each thread's random draws; the scheduler picks the interleaving. Every count
// that the engine keeps is compared with one that the callers kept themselves.
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <source_location>
#include <string>
#include <thread>
#include <vector>

#include "adapters/tensorrt/interface.hpp"
#include "allocscope.h"

namespace {

using namespace std::chrono_literals;
using Random = std::mt19937_64;
using GpuAllocator = allocscope::tensorrt::Line10;

constexpr int kThreads = 8;
constexpr uint64_t kLargestRequest = 60'000;

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: a check failed\n", where.file_name(), where.line());
  std::abort();
}

// Runs `body(random)` on many threads, and `meanwhile(random)` over and over until they end.
template <class Body, class... Meanwhile>
void race(Random& seeds, Body body, Meanwhile... meanwhile) {
  const auto spawn = [&](auto work) {
    return std::jthread([work, seed = seeds()](const std::stop_token& stop) {
      Random random(seed);
      work(random, stop);
    });
  };
  const std::array<std::jthread, sizeof...(meanwhile)> others{
      spawn([&meanwhile](Random& random, const std::stop_token& stop) {
        do {
          meanwhile(random);
          std::this_thread::sleep_for(random() % 200 * 1us);
        } while (!stop.stop_requested());
      })...};
  std::array<std::jthread, kThreads> workers;
  for (auto& worker : workers) worker = spawn([&](Random& random, auto&&) { body(random); });
}

// A block starts with its size, and the rest is a pattern of where it was first written.
struct Stamp {
  uint64_t size;
  uint64_t pattern;
};

void fill(void* block, uint64_t size, uint64_t pattern) {
  std::memset(block, static_cast<uint8_t>(pattern), size);
  *static_cast<Stamp*>(block) = {size, pattern};
}

uint64_t size_of(const void* block) { return static_cast<const Stamp*>(block)->size; }

void check_pattern(const void* block, uint64_t size) {
  const auto* bytes = static_cast<const uint8_t*>(block) + sizeof(Stamp);
  check(bytes[0] == static_cast<uint8_t>(static_cast<const Stamp*>(block)->pattern));
  check(std::memcmp(bytes, bytes + 1, size - sizeof(Stamp) - 1) == 0);
}

uint64_t draw_size(Random& random) { return 32 + (random() % (random() % 32 == 0 ? 65'536 : 512)); }

struct Setting {
  const char* pool;
  bool has_policy;
};
constexpr std::array<Setting, 4> kSettings{
    {{"", false}, {"", true}, {"best-fit", false}, {"best-fit", true}}};

// One owner, the blocks that its callers pass to each other, and their own books.
class Subject {
 public:
  enum class Door : uint8_t { ort, tensorrt };

  Subject(Door door, const Setting& setting) : has_policy_(setting.has_policy) {
    allocscope_owner_options options{};
    options.backend = "host";
    options.pool = setting.pool;
    if (has_policy_) {
      options.budget = budget_ = 128 << 10;
      options.largest_request = kLargestRequest;
      options.fail_at = 50;
      options.handler_context = this;
      options.handler = [](void* self, const allocscope_request* request) {
        check(static_cast<Subject*>(self)->state().is_released == 0);
        return static_cast<int>(request->requested_size % 61 != 0);
      };
    }
    if (door == Door::ort) {
      owner_ = allocscope_owner_create(&options, sizeof options);
      ort_ = allocscope_ort_allocator(owner_, nullptr);
    } else {
      owner_ = allocscope_tensorrt_owner_create(10, &options, sizeof options);
      gpu_ = static_cast<GpuAllocator*>(allocscope_tensorrt_allocator(owner_));
    }
    check(ort_ != nullptr || gpu_ != nullptr);
  }

  [[nodiscard]] allocscope_owner* owner() const { return owner_; }
  [[nodiscard]] allocscope_state state() const {
    allocscope_state state;
    allocscope_owner_state(owner_, &state, sizeof state);
    return state;
  }

  // Takes a block that any thread may have made, and frees, resizes or replaces it.
  void step(Random& random) {
    void* block = shelf_[random() % shelf_.size()].exchange(nullptr);
    if (block != nullptr && gpu_ != nullptr && random() % 4 == 0) {
      block = reallocate(block, draw_size(random));
    } else {
      free(block, random);
      block = allocate(random);
    }
    free(shelf_[random() % shelf_.size()].exchange(block), random);
    if (ort_ != nullptr && random() % 256 == 0) members().Shrink(ort_);
  }

  void* allocate(Random& random) {
    const uint64_t size = draw_size(random);
    const uint64_t alignment = ort_ != nullptr ? 64 : uint64_t{8} << (random() % 8);
    const bool is_usual = random() % 2 == 0;
    void* block = nullptr;
    if (ort_ != nullptr) {
      block = (is_usual ? members().Alloc : members().Reserve)(ort_, size);
    } else {
      block = is_usual ? gpu_->allocate(size, alignment, 0)
                       : gpu_->allocate_async(size, alignment, 0, stream(random));
    }
    ++call_count_;
    ++(block == nullptr ? refusal_count_ : allocation_count_);
    if (block == nullptr) return nullptr;
    check(reinterpret_cast<uintptr_t>(block) % alignment == 0);
    check(!has_policy_ || size <= kLargestRequest);
    fill(block, size, random());
    live_bytes_ += static_cast<int64_t>(size);
    return block;
  }

  void free(void* block, Random& random) {
    if (block == nullptr) return;
    check_pattern(block, size_of(block));
    live_bytes_ -= static_cast<int64_t>(size_of(block));
    if (ort_ != nullptr) {
      members().Free(ort_, block);
    } else {
      check(random() % 2 == 0 ? gpu_->deallocate(block)
                              : gpu_->deallocate_async(block, stream(random)));
    }
    ++call_count_;
    ++free_count_;
  }

  void free_all(Random& random) {
    for (auto& place : shelf_) free(place.exchange(nullptr), random);
  }

  // What holds at every moment.
  void check_equations() const {
    const allocscope_state s = state();
    check(s.live_allocation_count == s.allocation_count - s.free_count - s.leftover_count);
    check(s.live_allocation_bytes >= 0 && s.live_allocation_bytes <= s.reserved_bytes);
    check(s.live_allocation_bytes <= s.peak_live_allocation_bytes);
    check(s.reserved_bytes <= s.peak_reserved_bytes);
    check(budget_ == 0 || s.peak_reserved_bytes <= budget_);
    check(s.attach_count - s.detach_count == (s.attachment_target != 0 ? 1 : 0));
    check(s.is_released == 0 || (s.reserved_bytes == 0 && s.lease_count == 0));
  }

  // What holds once every thread is done.
  void check_books() const {
    check_equations();
    const allocscope_state s = state();
    check(s.allocation_count == allocation_count_ && s.free_count == free_count_);
    check(s.live_allocation_bytes + s.leftover_bytes == live_bytes_);
    check(s.rejected_count + s.backend_failure_count + s.misuse_count == refusal_count_);
    check(s.invocation_count == (gpu_ == nullptr ? 0 : call_count_.load()));
    check(s.in_flight_callback_count == 0 && s.callback_failure_count == 0);
  }

  // A request whose block is never touched, since release may take it at any moment.
  void abandon_block() {
    const bool is_given = gpu_->allocate(100, 0, 0) != nullptr;
    ++call_count_;
    ++(is_given ? allocation_count_ : refusal_count_);
    live_bytes_ += is_given ? 100 : 0;
  }

 private:
  // Relaxed, so that counting does not order the threads and hide a race from the sanitizer.
  class Count {
   public:
    void operator+=(int64_t amount) { value_.fetch_add(amount, std::memory_order_relaxed); }
    void operator-=(int64_t amount) { *this += -amount; }
    void operator++() { *this += 1; }
    [[nodiscard]] int64_t load() const { return value_.load(std::memory_order_relaxed); }
    bool operator==(int64_t other) const { return load() == other; }

   private:
    std::atomic<int64_t> value_ = 0;
  };

  static void* stream(Random& random) { return reinterpret_cast<void*>(random() % 4); }
  [[nodiscard]] const allocscope_ort_members& members() const {
    return *reinterpret_cast<allocscope_ort_members*>(ort_);
  }

  void* reallocate(void* block, uint64_t size) {
    const uint64_t old_size = size_of(block);
    void* moved = gpu_->reallocate(block, 0, size);
    ++call_count_;
    if (moved == nullptr) {
      ++refusal_count_;
      return block;
    }
    check_pattern(moved, std::min(size, old_size));
    fill(moved, size, static_cast<Stamp*>(moved)->pattern + 1);
    ++allocation_count_;
    ++free_count_;
    live_bytes_ += static_cast<int64_t>(size - old_size);
    return moved;
  }

  bool has_policy_;
  int64_t budget_ = 0;
  allocscope_owner* owner_ = nullptr;
  OrtAllocator* ort_ = nullptr;
  GpuAllocator* gpu_ = nullptr;
  std::array<std::atomic<void*>, 128> shelf_{};
  Count call_count_, allocation_count_, free_count_, refusal_count_, live_bytes_;
};

using Door = Subject::Door;

// Ends the recording, if there is one, and starts another in its place.
void record_anew(const std::string& path) {
  allocscope_recording_stop();
  check(allocscope_recording_start(path.c_str()) == ALLOCSCOPE_OK);
}

// Leaves each owner's last recording, which began in mid-flight, and prints what it must fold to.
void churn(Random& seeds, const std::string& folder) {
  int number = 0;
  for (const Door door : {Door::ort, Door::tensorrt}) {
    for (const Setting& setting : kSettings) {
      const std::string path = folder + '/' + std::to_string(number++);
      Subject subject(door, setting);
      race(
          seeds,
          [&](Random& random) {
            for (int turn = 0; turn < 2500; ++turn) subject.step(random);
          },
          [&](Random&) {
            const uint64_t phase = allocscope_phase_begin("looking");
            subject.check_equations();
            allocscope_phase_end(phase);
          },
          [&](Random& random) {
            record_anew(path);
            std::this_thread::sleep_for(random() % 20 * 1ms);
          });
      subject.check_books();
      allocscope_recording_stop();
      const allocscope_state s = subject.state();
      check(s.misuse_count == 0 && (s.rejected_count > 0) == setting.has_policy);
      std::printf("%s %ld %ld %ld %ld %ld %ld\n", path.c_str(), s.allocation_count, s.free_count,
                  s.live_allocation_bytes, s.peak_live_allocation_bytes, s.reserved_bytes,
                  s.rejected_count);
      allocscope_owner_dispose(subject.owner());
      if (door == Door::ort) subject.free_all(seeds);  // a TensorRT owner has freed its leftovers
      subject.check_books();
      check(subject.state().is_released == 1);
    }
  }
}

// Disposes many short-lived owners in the middle of `body`, under recordings that come and go.
template <class Body, class... Meanwhile>
void dispose_during(Random& seeds, const std::string& folder, Door door, Body body,
                    Meanwhile... meanwhile) {
  for (int round = 0; round < 60; ++round) {
    Subject subject(door, kSettings.at(round % kSettings.size()));
    race(
        seeds,
        [&](Random& random) {
          for (int turn = 0; turn < 60; ++turn) {
            body(subject, random);
            if (random() % 200 == 0) allocscope_owner_dispose(subject.owner());
            if (random() % 4 == 0) std::this_thread::yield();
          }
        },
        [&](Random&) { subject.check_equations(); },
        [&](Random&) { record_anew(folder + "/recording"); },
        [&](Random& random) { meanwhile(subject, random); }...);
    allocscope_owner_dispose(subject.owner());
    subject.check_books();
    check(subject.state().is_released == 1);
  }
  allocscope_recording_stop();
}

// Live allocations alone hold the owner, so release races with the next request.
void dispose(Random& seeds, const std::string& folder) {
  dispose_during(seeds, folder, Door::ort, [](Subject& subject, Random& random) {
    void* block = subject.allocate(random);
    if (random() % 16 == 0) std::this_thread::yield();
    check(block == nullptr || subject.state().is_released == 0);
    subject.free(block, random);
  });
}

// Engines come and go, and what they leave is freed by whichever thread ends the last lease.
void attach(Random& seeds, const std::string& folder) {
  const auto use = [](Subject& subject, Random& random) {
    if (const uint64_t lease = allocscope_lease_begin(subject.owner(), ALLOCSCOPE_ENGINE, "e", 0)) {
      subject.step(random);
      check(subject.state().is_released == 0);
      allocscope_lease_end(subject.owner(), lease);
    }
    subject.abandon_block();
  };
  const auto attach_and_detach = [](Subject& subject, Random&) {
    allocscope_tensorrt_attach(subject.owner(), ALLOCSCOPE_RUNTIME, "runtime");
    std::this_thread::yield();
    check(allocscope_tensorrt_detach(subject.owner()) == ALLOCSCOPE_OK);
  };
  dispose_during(seeds, folder, Door::tensorrt, use, attach_and_detach, attach_and_detach);
}

// Runtimes call in from static destructors, which run after those of thread-local values.
void at_exit(Random& /*seeds*/, const std::string& /*folder*/) {
  static allocscope_owner* const owner = allocscope_owner_create(nullptr, 0);
  const auto be_refused = [] {
    check(allocscope_allocate(owner, 8, 0) == nullptr);
    check(std::strstr(allocscope_last_error(), "released") != nullptr);
  };
  allocscope_owner_dispose(owner);
  be_refused();
  check(std::atexit(be_refused) == 0);
}

}  // namespace

int main(int count, char** arguments) {
  check(count == 4);
  const std::map<std::string, void (*)(Random&, const std::string&)> scenarios{
      {"churn", churn}, {"dispose", dispose}, {"attach", attach}, {"exit", at_exit}};
  Random seeds(std::strtoull(arguments[2], nullptr, 10));
  scenarios.at(arguments[1])(seeds, arguments[3]);
}
