// Allocates and frees on several threads until it is killed: `victim RECORDING PROGRESS THREADS`.
//
// Each thread has an owner, and stores in the PROGRESS file how many of its calls have returned.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <string>
#include <thread>

#include "allocscope.h"

namespace {

[[noreturn]] void work(allocscope_owner* owner, std::atomic<int64_t>* finished) {
  for (uint64_t turn = 0;; ++turn) {
    void* block = allocscope_allocate(owner, 1 + (turn % 4093), 0);
    ++*finished;
    allocscope_free(owner, block);
    ++*finished;
    // Strings take several slots, so a kill can land inside one.
    if (turn % 512 == 0)
      allocscope_phase_end(allocscope_phase_begin(std::string(999, 'p').c_str()));
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const int threads = std::stoi(arguments[3]);
  void* progress = mmap(nullptr, threads * sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED,
                        open(arguments[2], O_RDWR), 0);
  if (progress == MAP_FAILED || allocscope_recording_start(arguments[1]) != ALLOCSCOPE_OK) return 1;
  for (int thread = 0; thread < threads; ++thread) {
    auto* finished = static_cast<std::atomic<int64_t>*>(progress) + thread;
    std::thread(work, allocscope_owner_create(nullptr, 0), finished).detach();
  }
  std::puts("ready");
  std::fflush(stdout);
  sleep(10);  // it must not fill the disk if the test dies first
  _exit(1);
}
