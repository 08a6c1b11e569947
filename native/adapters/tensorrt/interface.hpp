// The virtual tables of nvinfer1::IGpuAllocator under the Itanium ABI. The order is the contract.
//
// The two destructor slots are ordinary functions here, so that a host which deletes its
// allocator does no harm.
#pragma once

#include <cstdint>

namespace allocscope::tensorrt {

// NOLINTBEGIN(*-virtual-class-destructor, *-non-virtual-dtor)
struct Line8 {
  virtual void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) noexcept = 0;
  virtual void free(void* memory) noexcept = 0;
  virtual void destroy() noexcept {}
  virtual void destroy_and_delete() noexcept {}
  virtual void* reallocate(void* memory, uint64_t alignment, uint64_t size) noexcept = 0;
  virtual bool deallocate(void* memory) noexcept = 0;
};

struct InterfaceInfo {
  const char* kind;
  int32_t major;
  int32_t minor;
};

// Line 11 has the same one.
struct Line10 {
  [[nodiscard]] virtual int32_t api_language() const noexcept { return 0; }  // C++
  [[nodiscard]] virtual InterfaceInfo info() const noexcept { return {"IGpuAllocator", 1, 0}; }
  virtual void destroy() noexcept {}
  virtual void destroy_and_delete() noexcept {}
  virtual void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) noexcept = 0;
  virtual void* reallocate(void* memory, uint64_t alignment, uint64_t size) noexcept = 0;
  virtual bool deallocate(void* memory) noexcept = 0;
  virtual void* allocate_async(uint64_t size, uint64_t alignment, uint32_t flags,
                               void* stream) noexcept = 0;
  virtual bool deallocate_async(void* memory, void* stream) noexcept = 0;
};
// NOLINTEND(*-virtual-class-destructor, *-non-virtual-dtor)

}  // namespace allocscope::tensorrt
