/* A test double for the CUDA runtime library: two devices whose memory is host memory.
 *
 * Only allocation, copies and queries work. ort_gpu.py adds every other function that ONNX Runtime
 * imports, doing nothing, so no kernel computes. The totals are the tests' outside figure.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kPinned = 2, kOutOfMemory = 2, kInvalidDevice = 101, kHeaderBytes = 4096 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t used[3]; /* on each device, and pinned */
static uintptr_t last_handle = 0x1000, last_used_stream;
static __thread int device;

static size_t capacity(void) {
  const char* bytes = getenv("DOUBLE_CAPACITY");
  return bytes ? strtoull(bytes, NULL, 10) : (size_t)8 << 30;
}

/* For libnvidia-ml.c, which runs in another process. */
static void publish(void) {
  const char* folder = getenv("DOUBLE_FOLDER");
  char path[4096], written[4096];
  if (folder == NULL) return;
  snprintf(path, sizeof path, "%s/usage", folder);
  snprintf(written, sizeof written, "%s/usage.new", folder);
  FILE* file = fopen(written, "w");
  fprintf(file, "%d %zu %zu\n", getpid(), used[0], used[1]);
  fclose(file);
  rename(written, path);
}

static int allocate(int place, void** memory, size_t size) {
  pthread_mutex_lock(&mutex);
  const int fits = size <= capacity() - used[place];
  if (fits) used[place] += size, publish();
  pthread_mutex_unlock(&mutex);
  if (!fits) return kOutOfMemory;
  size_t* header = mmap(NULL, size + kHeaderBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  header[0] = size, header[1] = place;
  *memory = (char*)header + kHeaderBytes;
  return 0;
}

int cudaFree(void* memory) {
  if (memory == NULL) return 0;
  size_t* header = (size_t*)((char*)memory - kHeaderBytes);
  pthread_mutex_lock(&mutex);
  used[header[1]] -= header[0], publish();
  pthread_mutex_unlock(&mutex);
  return munmap(header, header[0] + kHeaderBytes);
}

int cudaMalloc(void** memory, size_t size) { return allocate(device, memory, size); }
int cudaMallocHost(void** memory, size_t size) { return allocate(kPinned, memory, size); }
int cudaHostAlloc(void** memory, size_t size) { return allocate(kPinned, memory, size); }
int cudaFreeHost(void* memory) { return cudaFree(memory); }
int cudaMemGetInfo(size_t* unused, size_t* total) {
  return *total = capacity(), *unused = capacity() - used[device], 0;
}

int cudaMemcpy(void* to, const void* from, size_t size) { return memcpy(to, from, size), 0; }
int cudaMemcpyAsync(void* to, const void* from, size_t size, int kind, uintptr_t stream) {
  return last_used_stream = stream, cudaMemcpy(to, from, size);
}

int cudaGetDeviceCount(int* count) { return *count = 2, 0; }
int cudaGetDevice(int* out) { return *out = device, 0; }
int cudaSetDevice(int chosen) { return chosen > 1 ? kInvalidDevice : (device = chosen, 0); }
int cudaDeviceGetAttribute(int* value) { return *value = 1024, 0; }
int cudaDriverGetVersion(int* version) { return *version = 13000, 0; }
int cudaRuntimeGetVersion(int* version) { return *version = 13000, 0; }
const char* cudaGetErrorName(int error) { return "cudaError"; }
const char* cudaGetErrorString(int error) {
  return error == kOutOfMemory ? "out of memory" : "invalid device ordinal";
}

/* The offsets are those of CUDA 13's cudaDeviceProp. */
int cudaGetDeviceProperties(char* properties) {
  static const int values[][2] = {
      {296, 49152}, {308, 32},    {320, 1024},  {324, 1024}, {328, 1024}, {332, 64},
      {336, 1 << 30}, {340, 65535}, {344, 65535}, {360, 8},    {384, 108}};
  memset(properties, 0, 400);
  for (size_t at = 0; at < sizeof values / sizeof *values; ++at) {
    memcpy(properties + values[at][0], &values[at][1], sizeof(int));
  }
  return 0;
}

static int new_handle(uintptr_t* handle) {
  return *handle = __atomic_add_fetch(&last_handle, 16, __ATOMIC_RELAXED), 0;
}
int cudaStreamCreate(uintptr_t* stream) { return new_handle(stream); }
int cudaStreamCreateWithFlags(uintptr_t* stream) { return new_handle(stream); }
int cudaStreamCreateWithPriority(uintptr_t* stream) { return new_handle(stream); }
int cudaEventCreate(uintptr_t* event) { return new_handle(event); }
int cudaEventCreateWithFlags(uintptr_t* event) { return new_handle(event); }
int cudaStreamIsCapturing(uintptr_t stream, int* status) { return *status = 0, 0; }

size_t double_used(int place) { return used[place]; }
uintptr_t double_last_stream(void) { return last_used_stream; }
