/* Fills 40 MB of the heap from many stacks, frees it, and prints the MiB that malloc still has. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 400, BYTES = 100000 };

static void* at_depth(int depth) {
  return depth > 0 ? at_depth(depth - 1) : memset(malloc(BYTES), 1, BYTES);
}

int main(void) {
  static void* blocks[COUNT];
  const char* start = (char*)sbrk(0);
  for (int at = 0; at < COUNT; ++at) blocks[at] = at_depth(at / 12);
  for (int at = 0; at < COUNT; ++at) free(blocks[at]);
  printf("%ld\n", (long)((char*)sbrk(0) - start) >> 20);
  return 0;
}
