/* A thread of its own calls into Python again and again, and each time gets a new thread state. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void* volatile sink;

__attribute__((noinline, noipa)) void keep_between_calls(void) {
  for (int block = 0; block < 64; ++block) sink = memset(malloc(1 << 15), 1, 1 << 15);
}

static void* work(void* callback) {
  for (int call = 0; call < 10; ++call) {
    ((void (*)(void))callback)();
    /* The state that Python has just freed is overwritten. */
    for (size_t size = 64; size < 1024; size += 8) sink = memset(malloc(size), 0xff, size);
    keep_between_calls();
  }
  return NULL;
}

void call_back_on_a_thread(void* callback) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, callback);
  pthread_join(thread, NULL);
}
