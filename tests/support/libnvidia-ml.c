/* A test double for NVML, over what libcudart.c has published from another process.
 *
 * The process has a context of 300 MiB on each device that it uses, and another process holds 1 GiB.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long Bytes;
static const Bytes kContext = 300 << 20, kOthers = 1 << 30, kTotal = 8ULL << 30;
enum { kTooSmall = 7 };

struct Process {
  unsigned pid;
  Bytes used;
  unsigned gpu_instance, compute_instance;
};

static struct Process process_on(long handle) {
  char path[4096];
  struct Process process = {0};
  Bytes used[2] = {0};
  snprintf(path, sizeof path, "%s/usage", getenv("DOUBLE_FOLDER"));
  FILE* file = fopen(path, "r");
  if (file) fscanf(file, "%u %llu %llu", &process.pid, &used[0], &used[1]), fclose(file);
  process.used = used[handle - 1] + kContext;
  if (getenv("DOUBLE_HIDES_PIDS")) process.pid = 0x7fffffff; /* as in a container */
  return process;
}

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 2, 0; }
/* A handle is CUDA's number plus one. NVML's order differs from CUDA's, as it often does. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* handle) { return *handle = 2 - index, 0; }
/* Every byte of the UUID of libcuda.cpp's device N is 0xa0 + N. */
int nvmlDeviceGetUUID(long handle, char* uuid) {
  return strcpy(uuid, handle == 1 ? "GPU-a0a0a0a0-a0a0" : "GPU-a1a1a1a1-a1a1"), 0;
}

int nvmlDeviceGetMemoryInfo(long handle, Bytes* total_free_used) {
  const Bytes used = process_on(handle).used + kOthers;
  total_free_used[0] = kTotal, total_free_used[1] = kTotal - used, total_free_used[2] = used;
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long handle, unsigned* count, struct Process* all) {
  if (*count < 2) return *count = 2, kTooSmall;
  all[0] = (struct Process){1, kOthers}, all[1] = process_on(handle);
  return *count = 2, 0;
}
