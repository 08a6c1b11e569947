/* Prints whether malloc still maps a block of 1 MiB, after very many small ones. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  void* volatile block;
  for (int at = 0; at < 600000; ++at) block = malloc(16);
  const size_t before = mallinfo2().hblks;
  block = malloc(1 << 20);
  printf("%zu\n", mallinfo2().hblks - before);
  return block == NULL;
}
