/* A plain C host. Usage: host SCENARIO RECORDING [ARGUMENT] */
#define _POSIX_C_SOURCE 200809L
#include <allocscope.h>
#include <assert.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct OrtAllocator OrtAllocator;
typedef void (*Function)(void);

static allocscope_state state_of(const allocscope_owner* owner) {
  allocscope_state state;
  allocscope_owner_state(owner, &state, sizeof state);
  return state;
}

static void use_the_header(allocscope_owner* owner) {
  const uint64_t phase = allocscope_phase_begin("work");
  const uint64_t lease = allocscope_lease_begin(owner, ALLOCSCOPE_SESSION, "session", 0);
  void* block = allocscope_allocate(owner, 1000, 256);
  int64_t older_state[3] = {0, 0, -1};
  assert(block != NULL && (uintptr_t)block % 256 == 0);
  memset(block, 1, 1000);
  assert(allocscope_lease_begin(owner, (allocscope_borrower)0, "nobody", 0) == 0);
  assert(allocscope_allocate(owner, 4000, 0) == NULL);
  assert(strstr(allocscope_last_error(), "budget") != NULL);
  allocscope_owner_state(owner, (allocscope_state*)(void*)older_state, 2 * sizeof(int64_t));
  assert(older_state[0] == 1 && older_state[2] == -1);
  allocscope_owner_dispose(owner);
  assert(allocscope_free(owner, block) == ALLOCSCOPE_OK);
  assert(allocscope_free(owner, block) == ALLOCSCOPE_DOUBLE_FREE);
  assert(!state_of(owner).is_released);
  allocscope_lease_end(owner, lease);
  allocscope_phase_end(phase);
  assert(allocscope_allocate(NULL, 1, 0) == NULL);
}

static void use_the_struct(allocscope_owner* owner) {
  OrtAllocator* allocator = allocscope_ort_allocator(owner, NULL);
  const allocscope_ort_members* members = (const allocscope_ort_members*)allocator;
  void* blocks[3];
  blocks[0] = members->Alloc(allocator, 100);
  blocks[1] = members->Reserve(allocator, 200);
  blocks[2] = members->AllocOnStream(allocator, 300, NULL);
  assert(members->version >= 23 && members->Info(allocator) == NULL && members->GetStats == NULL);
  assert(members->Alloc(allocator, 4000) == NULL && members->Shrink(allocator) == NULL);
  for (int at = 0; at < 3; ++at) {
    assert(blocks[at] != NULL && (uintptr_t)blocks[at] % 64 == 0);
    members->Free(allocator, blocks[at]);
  }
}

/* Has ONNX Runtime itself call the struct. The numbers are slots of OrtApi. */
static void use_onnx_runtime(allocscope_owner* owner, const char* library) {
  typedef struct {
    const Function* (*GetApi)(uint32_t version);
  } ApiBase;
  void* handle = dlopen(library, RTLD_NOW);
  assert(handle != NULL);
  const Function* api = ((const ApiBase* (*)(void))dlsym(handle, "OrtGetApiBase"))()->GetApi(23);
  OrtAllocator* allocator = allocscope_ort_allocator(owner, (const struct OrtApi*)api);
  void *info, *block, *stats;
  const char *name, **keys, **values;
  size_t count;
  int type = -1, in_use = 0;
  assert(((void* (*)(void*, void**))api[77])(allocator, &info) == NULL);
  assert(((void* (*)(void*, const char**))api[71])(info, &name) == NULL);
  assert(((void* (*)(void*, int*))api[74])(info, &type) == NULL);
  assert(strcmp(name, "Cpu") == 0 && type == 0);
  assert(((void* (*)(void*, size_t, void**))api[75])(allocator, 512, &block) == NULL);
  assert(((void* (*)(void*, void**))api[319])(allocator, &stats) == NULL);
  ((void (*)(void*, const char***, const char***, size_t*))api[298])(stats, &keys, &values, &count);
  for (size_t at = 0; at < count; ++at) {
    if (strcmp(keys[at], "InUse") == 0) in_use = atoi(values[at]);
  }
  assert(in_use == 512);
  ((void (*)(void*))api[300])(stats);
  assert(((void* (*)(void*, void*))api[76])(allocator, block) == NULL);
}

static void die_after(allocscope_owner* owner, int count) {
  for (int at = 1; at < count; ++at) allocscope_free(owner, allocscope_allocate(owner, 8, 0));
  allocscope_allocate(owner, 777, 0);
  raise(SIGKILL);
}

int main(int count, char** arguments) {
  const allocscope_owner_options options = {.name = "host", .budget = 4096};
  assert(count >= 3 && allocscope_recording_start(arguments[2]) == ALLOCSCOPE_OK);
  allocscope_owner* owner = allocscope_owner_create(&options, sizeof options);
  if (strcmp(arguments[1], "header") == 0) use_the_header(owner);
  if (strcmp(arguments[1], "struct") == 0) use_the_struct(owner);
  if (strcmp(arguments[1], "onnxruntime") == 0) use_onnx_runtime(owner, arguments[3]);
  if (strcmp(arguments[1], "die") == 0) die_after(owner, atoi(arguments[3]));
  allocscope_owner_dispose(owner);
  assert(state_of(owner).is_released);
  allocscope_recording_stop();
  return 0;
}
