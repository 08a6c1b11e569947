#pragma once

#include "adapters/tensorrt/allocator.hpp"

namespace allocscope::tensorrt {

// Calls an IGpuAllocator through its virtual table, as TensorRT would. It marks each block's bytes
// and throws std::runtime_error if they have changed by the time it is moved or freed.
class Caller {
 public:
  struct Marked {
    Address address = 0;  // 0 after a refusal
    uint64_t size = 0;
    uint64_t marked = 0;  // of its first bytes
    uint64_t seed = 0;
  };

  explicit Caller(Allocator& allocator) : allocator_(allocator) {}

  // A stream is ignored on line 8, which has no asynchronous calls.
  [[nodiscard]] Marked allocate(const Request& request) const;
  [[nodiscard]] Marked reallocate(const Marked& block, uint64_t alignment, uint64_t size) const;
  [[nodiscard]] bool deallocate(const Marked& block, Stream stream) const;

 private:
  void mark(Marked& block) const;
  void verify(const Marked& block) const;

  Allocator& allocator_;
};

}  // namespace allocscope::tensorrt
