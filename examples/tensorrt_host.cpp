// A C++ host that gives TensorRT an Allocscope allocator, and disposes of it too early.
//
//   c++ tensorrt_host.cpp -I<folder of allocscope.h> -L<folder of liballocscope.so> -lallocscope
//
// It declares IGpuAllocator itself and makes TensorRT's calls by hand, so that it builds without
// TensorRT. With TensorRT, include NvInfer.h in place of the declaration, and pass `allocator` to
// setGpuAllocator. Build with -DLINE=8, 10 or 11.
#include <allocscope.h>

#include <cstdint>
#include <cstdio>

#ifndef LINE
#define LINE 10
#endif

namespace nvinfer1 {
#if LINE == 8
struct IGpuAllocator {
  virtual void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) noexcept = 0;
  virtual void free(void* memory) noexcept = 0;
  virtual ~IGpuAllocator() = default;
  virtual void* reallocate(void* memory, uint64_t alignment, uint64_t size) noexcept = 0;
  virtual bool deallocate(void* memory) noexcept = 0;
};
#else
struct InterfaceInfo {
  const char* kind;
  int32_t major, minor;
};
struct IGpuAllocator {
  virtual int32_t getAPILanguage() const noexcept = 0;
  virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
  virtual ~IGpuAllocator() = default;
  virtual void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) noexcept = 0;
  virtual void* reallocate(void* memory, uint64_t alignment, uint64_t size) noexcept = 0;
  virtual bool deallocate(void* memory) noexcept = 0;
  virtual void* allocateAsync(uint64_t size, uint64_t alignment, uint32_t flags,
                              void* stream) noexcept = 0;
  virtual bool deallocateAsync(void* memory, void* stream) noexcept = 0;
};
#endif
}  // namespace nvinfer1

static void show(const char* moment, const allocscope_owner* owner) {
  allocscope_state state;
  allocscope_owner_state(owner, &state, sizeof state);
  std::printf("%s: %ld callbacks, %ld bytes live, %ld leases, %s\n", moment, state.invocation_count,
              state.live_allocation_bytes, state.lease_count,
              state.is_released ? "released" : "not released");
}

int main() {
  allocscope_owner* owner = allocscope_tensorrt_owner_create(LINE, nullptr, 0);
  if (owner == nullptr) return std::puts(allocscope_last_error()), 1;
  auto* allocator = static_cast<nvinfer1::IGpuAllocator*>(allocscope_tensorrt_allocator(owner));

  // runtime->setGpuAllocator(allocator), then runtime->deserializeCudaEngine(...)
  const uint64_t runtime = allocscope_tensorrt_attach(owner, ALLOCSCOPE_RUNTIME, "runtime");
  const uint64_t engine = allocscope_lease_begin(owner, ALLOCSCOPE_ENGINE, "engine", runtime);
  void* weights = allocator->reallocate(allocator->allocate(1024, 256, 1), 256, 4096);

  allocscope_tensorrt_detach(owner);
  allocscope_owner_dispose(owner);
  show("disposed", owner);

  // The engine runs on, because its lease holds the owner.
#if LINE == 8
  allocator->free(allocator->allocate(512, 256, 0));
#else
  std::printf("%s\n", allocator->getInterfaceInfo().kind);
  allocator->deallocateAsync(allocator->allocateAsync(512, 256, 0, nullptr), nullptr);
#endif

  // delete engine
  allocator->deallocate(weights);
  allocscope_lease_end(owner, engine);
  show("engine gone", owner);
}
