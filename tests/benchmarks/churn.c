/* The common work: allocate-and-free pairs over 1,024 live slots, of 64 to 4,160 bytes.
 *
 *   churn PAIRS THREADS [RECORDING [OWNERS]]
 *
 * With a recording it goes through Allocscope's OrtAllocator struct, and otherwise through malloc.
 * It prints the nanoseconds taken, and those of CPU time.
 * memray calls `churn` itself, from Python. */
#define _POSIX_C_SOURCE 200809L
#include <allocscope.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SLOTS = 1024, MOST_THREADS = 16 };

typedef struct {
  struct OrtAllocator* allocator;
  long pairs;
  uint64_t seed;
} Share;

static void* work(void* argument) {
  const Share* share = argument;
  struct OrtAllocator* allocator = share->allocator;
  const allocscope_ort_members* members = (const allocscope_ort_members*)allocator;
  void* slots[SLOTS] = {0};
  uint64_t state = share->seed;
  for (long pair = 0; pair < share->pairs + SLOTS; ++pair) {
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    const int is_draining = pair >= share->pairs;
    void** slot = &slots[is_draining ? (uint64_t)(pair - share->pairs) : state % SLOTS];
    const size_t size = 64 + (state >> 32) % 4097;
    if (*slot != NULL) allocator ? members->Free(allocator, *slot) : free(*slot);
    *slot = is_draining ? NULL : allocator ? members->Alloc(allocator, size) : malloc(size);
    if (*slot != NULL) *(volatile char*)*slot = 1;
  }
  return NULL;
}

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

long churn(long pairs, int thread_count, int owner_count) {
  pthread_t threads[MOST_THREADS];
  Share shares[MOST_THREADS];
  struct OrtAllocator* allocators[MOST_THREADS];
  for (int at = 0; at < owner_count; ++at) {
    allocators[at] = allocscope_ort_allocator(allocscope_owner_create(NULL, 0), NULL);
  }
  const long start = now(CLOCK_MONOTONIC);
  for (int at = 0; at < thread_count; ++at) {
    struct OrtAllocator* allocator = owner_count ? allocators[at % owner_count] : NULL;
    shares[at] = (Share){allocator, pairs / thread_count, 0x9e3779b97f4a7c15u * (at + 1u)};
    pthread_create(&threads[at], NULL, work, &shares[at]);
  }
  for (int at = 0; at < thread_count; ++at) pthread_join(threads[at], NULL);
  return now(CLOCK_MONOTONIC) - start;
}

int main(int count, char** arguments) {
  const int owner_count = count > 4 ? atoi(arguments[4]) : count > 3;
  if (count < 3 || atoi(arguments[2]) < 1 || atoi(arguments[2]) > MOST_THREADS) return 2;
  if (owner_count > MOST_THREADS) return 2;
  if (count > 3 && allocscope_recording_start(arguments[3])) return puts(allocscope_last_error()), 1;
  printf("took %ld\n", churn(atol(arguments[1]), atoi(arguments[2]), owner_count));
  printf("used %ld\n", now(CLOCK_PROCESS_CPUTIME_ID));
  allocscope_recording_stop();
  return 0;
}
