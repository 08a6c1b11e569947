/* Allocscope's allocator engine, for C, C++, Rust and C# hosts. Link with liballocscope.so.
 *
 * Every function may be called from any thread, and none throws. Structs only grow at their
 * end, and are passed with their size, so a program built today works with later libraries.
 */
#ifndef ALLOCSCOPE_H
#define ALLOCSCOPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum allocscope_status {
  ALLOCSCOPE_OK = 0,
  /* Refused by the policy. */
  ALLOCSCOPE_OVER_BUDGET = 1,
  ALLOCSCOPE_TOO_LARGE = 2,
  ALLOCSCOPE_FAILED_ON_PURPOSE = 3,
  ALLOCSCOPE_HANDLER_REFUSED = 4,
  ALLOCSCOPE_HANDLER_FAILED = 5,
  /* Refused by the backend. */
  ALLOCSCOPE_OUT_OF_MEMORY = 6,
  ALLOCSCOPE_FRAGMENTED = 7,
  /* Misuse. */
  ALLOCSCOPE_FOREIGN_POINTER = 8,
  ALLOCSCOPE_DOUBLE_FREE = 9,
  ALLOCSCOPE_BAD_ALIGNMENT = 10,
  ALLOCSCOPE_RELEASED = 11,
  /* Anything else: see allocscope_last_error. */
  ALLOCSCOPE_ERROR = 12
} allocscope_status;

/* Why the last call on this thread that returned null or a bad status did so. */
const char* allocscope_last_error(void);

/* ---- Policy ---- */

typedef enum allocscope_request_kind {
  ALLOCSCOPE_ALLOCATE = 1,
  ALLOCSCOPE_REALLOCATE = 2,
  ALLOCSCOPE_DEALLOCATE = 3,
  ALLOCSCOPE_ALLOCATE_ASYNC = 4,
  ALLOCSCOPE_DEALLOCATE_ASYNC = 5
} allocscope_request_kind;

typedef struct allocscope_request {
  uint64_t requested_size;
  uint64_t alignment;
  uint32_t allocator_flags;
  uint32_t kind; /* allocscope_request_kind */
  uint8_t has_current_memory;
  uint8_t has_stream;
} allocscope_request;

/* Returns 1 to allow, 0 to refuse, or -1 if it failed. It is told of frees but cannot stop one. */
typedef int (*allocscope_handler)(void* context, const allocscope_request* request);

/* ---- Owners ---- */

/* An owner's handle stays valid until the process ends, so that a late call is refused and
 * recorded instead of crashing. Its memory and its ledger go at release. */
typedef struct allocscope_owner allocscope_owner;

/* Zero the struct first: zero and null mean the default, or no limit. */
typedef struct allocscope_owner_options {
  const char* name;
  const char* backend; /* "host" by default */
  const char* pool;
  uint64_t budget;          /* most live bytes */
  uint64_t largest_request; /* most bytes in one request */
  uint64_t fail_at;         /* refuse the Nth request, counting from 1 */
  allocscope_handler handler;
  void* handler_context; /* must outlive the owner's release */
} allocscope_owner_options;

typedef struct allocscope_state {
  int64_t allocation_count;
  int64_t free_count;
  int64_t live_allocation_count;
  int64_t live_allocation_bytes;
  int64_t peak_live_allocation_bytes;
  int64_t reserved_bytes;
  int64_t peak_reserved_bytes;
  int64_t rejected_count;         /* by a rule or the handler */
  int64_t callback_failure_count; /* the handler failed */
  int64_t backend_failure_count;
  int64_t misuse_count;
  int64_t leftover_count; /* freed by the owner itself at release */
  int64_t leftover_bytes;
  int64_t lease_count;
  int64_t dispose_requested;
  int64_t is_released;
  /* The rest counts TensorRT's callbacks, and is zero on other owners. */
  int64_t attachment_target;
  int64_t attach_count;
  int64_t detach_count;
  int64_t invocation_count;
  int64_t allocate_count;
  int64_t reallocate_count;
  int64_t deallocate_count;
  int64_t allocate_async_count;
  int64_t deallocate_async_count;
  int64_t last_requested_size;
  int64_t last_alignment;
  int64_t last_allocator_flags;
  int64_t last_status;        /* allocscope_status */
  int64_t last_callback_kind; /* allocscope_request_kind, or 0 */
  int64_t in_flight_callback_count;
  int64_t max_in_flight_callback_count;
} allocscope_state;

/* `options` may be null. Live allocations keep this owner from being released. */
allocscope_owner* allocscope_owner_create(const allocscope_owner_options* options,
                                          size_t options_size);
/* Asks for release, which happens when the last lease ends. Idempotent. */
void allocscope_owner_dispose(allocscope_owner* owner);
void allocscope_owner_state(const allocscope_owner* owner, allocscope_state* state,
                            size_t state_size);

/* Null for size 0 and for a refusal. `alignment` is 0 (any) or a power of two. */
void* allocscope_allocate(allocscope_owner* owner, uint64_t size, uint64_t alignment);
/* Freeing null succeeds. */
allocscope_status allocscope_free(allocscope_owner* owner, void* memory);

/* ---- Leases ---- */

typedef enum allocscope_borrower {
  ALLOCSCOPE_RUNTIME = 1,
  ALLOCSCOPE_BUILDER = 2,
  ALLOCSCOPE_ENGINE = 3,
  ALLOCSCOPE_SESSION = 4,
  ALLOCSCOPE_INTERPRETER = 5,
  ALLOCSCOPE_ALLOCATION_HANDLE = 6,
  ALLOCSCOPE_LIVE_ALLOCATIONS = 7
} allocscope_borrower;

/* Returns the lease, or 0 if the owner is released. `parent` is the lease it inherits, or 0. */
uint64_t allocscope_lease_begin(allocscope_owner* owner, allocscope_borrower borrower,
                                const char* name, uint64_t parent);
void allocscope_lease_end(allocscope_owner* owner, uint64_t lease);

/* ---- Recording ---- */

/* Records every owner in this process to `path`, which `allocscope` of the same version opens. */
allocscope_status allocscope_recording_start(const char* path);
void allocscope_recording_stop(void);
uint64_t allocscope_phase_begin(const char* name);
void allocscope_phase_end(uint64_t phase);

/* ---- ONNX Runtime ---- */

struct OrtAllocator;
struct OrtApi;
struct OrtKeyValuePairs;
struct OrtMemoryInfo;
struct OrtStatus;
struct OrtSyncStream;

/* The layout of `struct OrtAllocator`, for hosts that do not include ONNX Runtime's header. */
typedef struct allocscope_ort_members {
  uint32_t version;
  void* (*Alloc)(struct OrtAllocator* self, size_t size);
  void (*Free)(struct OrtAllocator* self, void* memory);
  const struct OrtMemoryInfo* (*Info)(const struct OrtAllocator* self);
  void* (*Reserve)(struct OrtAllocator* self, size_t size);
  struct OrtStatus* (*GetStats)(const struct OrtAllocator* self, struct OrtKeyValuePairs** out);
  void* (*AllocOnStream)(struct OrtAllocator* self, size_t size, struct OrtSyncStream* stream);
  struct OrtStatus* (*Shrink)(struct OrtAllocator* self);
} allocscope_ort_members;

/* An allocator over `owner`, valid until the process ends. Its blocks are aligned to 64 bytes and
 * a refusal is null. With a null `api`, Info returns null and GetStats is null. */
struct OrtAllocator* allocscope_ort_allocator(allocscope_owner* owner, const struct OrtApi* api);

/* ---- TensorRT ---- */

/* An owner for API line 8, 10 or 11. Its default backend is "cuda", or "host" with no GPU. At
 * release it frees what is left, so take a lease for each engine, with the attachment's as its
 * parent, and end it after the engine is destroyed. */
allocscope_owner* allocscope_tensorrt_owner_create(int line,
                                                   const allocscope_owner_options* options,
                                                   size_t options_size);
/* The `nvinfer1::IGpuAllocator*` of the owner's line, valid until the process ends. */
void* allocscope_tensorrt_allocator(allocscope_owner* owner);
/* Call it before setGpuAllocator. `target` is ALLOCSCOPE_RUNTIME or ALLOCSCOPE_BUILDER. Returns
 * the target's lease, or 0 if the owner has a target or is disposed, or inside a callback. */
uint64_t allocscope_tensorrt_attach(allocscope_owner* owner, allocscope_borrower target,
                                    const char* name);
/* Waits for callbacks in flight, ends the target's lease and frees nothing. */
allocscope_status allocscope_tensorrt_detach(allocscope_owner* owner);

/* Dry runs send one request through a short-lived owner that holds no memory and that TensorRT
 * never sees. `state` receives its counters. A refused request is in them, and is no error. */
allocscope_status allocscope_tensorrt_dry_run(int line, uint64_t size, uint64_t alignment,
                                              allocscope_state* state, size_t state_size);
/* Attach, allocate, release, detach. A `stream` other than 0 is used on lines 10 and 11. */
allocscope_status allocscope_tensorrt_ledger_dry_run(int line, uint64_t size, uint64_t alignment,
                                                     const char* target_name, uint64_t stream,
                                                     allocscope_state* state, size_t state_size);

#ifdef __cplusplus
}
#endif

#endif
