/* Threads fill their stacks after full censuses have used up their time. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, THREADS = 8, PAGE = 4096, MAPPINGS = 40000 };

static pthread_barrier_t filled;
static char* volatile block;

static void* fill_stack(void* unused) {
  volatile char locals[6 * MIB];
  for (size_t at = 0; at < sizeof locals; at += PAGE) locals[at] = 1;
  pthread_barrier_wait(&filled);
  pause();
  return unused;
}

static void make_a_peak(size_t size) {
  block = memset(malloc(size), 1, size);
  free(block);
}

int main(void) {
  /* So many mappings make one full census take all the time that there is for them. */
  char* pages = mmap(NULL, (size_t)MAPPINGS * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t at = 0; at < MAPPINGS; at += 2) mprotect(pages + at * PAGE, PAGE, PROT_READ);
  for (int round = 0; round < 4; ++round) {
    for (int at = 0; at < 2000; ++at) block = memset(malloc(1000), 1, 1000);
    make_a_peak(40 * MIB);
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 8 * MIB);
  pthread_barrier_init(&filled, NULL, THREADS + 1);
  pthread_t thread;
  for (int at = 0; at < THREADS; ++at) pthread_create(&thread, &attributes, fill_stack, NULL);
  pthread_barrier_wait(&filled);
  make_a_peak(40 * MIB);
  return 0;
}
