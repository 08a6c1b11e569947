// What a census of resident memory is made of, and what the heap sampler gives it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/backend.hpp"
#include "core/census/packed_frames.hpp"
#include "core/event.hpp"

namespace allocscope {

// A smaller block is taken to be resident. Asking the kernel would cost more than it could correct.
constexpr uint64_t kSmallestMeasured = 16 << 10;

// Modules, frames and sites are never destroyed, so they are named by their addresses.
struct Module {
  std::string path;
  std::string build_id;
};

struct Frame {
  const Module* module = nullptr;  // null for Python
  uint64_t place = 0;              // an address in the module's file, or a line
  const char* file = "";
  const char* function = "";
};

struct MemorySite {
  Account account = Account::heap;
  PackedFrames frames{};  // innermost first
  const char* label = "";
  const char* model = "";  // whose session was being created
  uint64_t owner_id = 0;
  uint64_t block_bytes = 0;
};

// Memory at a known address.
struct Span {
  Address start = 0;
  uint64_t size = 0;
  const MemorySite* site = nullptr;
  float scale = 1;         // how many such blocks it stands for, if it is a sample
  bool is_shared = false;  // the kernel counts it with files
  // Bytes that are resident for certain, and those that may only be the kernel's page of zeros.
  uint64_t resident = 0;
  uint64_t doubtful = 0;
};

// The blocks of one site that are too small to be measured.
struct SmallBlocks {
  const MemorySite* site = nullptr;
  int64_t bytes = 0;
  int64_t count = 0;
  bool is_estimate = false;
};

struct HeapBlock {
  Address address = 0;
  uint64_t size = 0;
  uint64_t weighted_bytes = 0;
  const MemorySite* site = nullptr;
};

// The heap sampler, which only the preloaded library has.
class HeapSource {
 public:
  // "sampled", "all" or "off".
  [[nodiscard]] virtual const char* mode() const = 0;
  // Whether malloc is the C library's own.
  [[nodiscard]] virtual bool is_usual_malloc() const = 0;
  // Gives back what it can of the memory that sampling has made resident.
  virtual void shrink() = 0;
  virtual void list(std::vector<Span>& spans, std::vector<SmallBlocks>& small) = 0;
  virtual std::vector<HeapBlock> blocks() = 0;
  // It changes when the heap does, which tells whether a census is worth taking.
  [[nodiscard]] virtual int64_t tracked_bytes() const = 0;
  // What Allocscope's own code holds of the heap.
  [[nodiscard]] virtual int64_t own_bytes() const = 0;
  virtual void before_fork() = 0;
  virtual void after_fork(bool is_child) = 0;

 protected:
  ~HeapSource() = default;
};

// What this thread is allocating for, as far as malloc cannot tell.
struct HeapLabels {
  const MemorySite* owner = nullptr;  // inside a backend: its owner's site
  const char* model = nullptr;        // inside the creation of a session
};

}  // namespace allocscope
