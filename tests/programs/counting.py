"""A parent and two workers allocate without end, and count their finished calls in one file."""

import itertools
import mmap
import os
import struct
import sys

import inspector

with open(sys.argv[1], "r+b") as file:  # noqa: PTH123
    progress = mmap.mmap(file.fileno(), 0)
number = 0 if os.fork() else 1 if os.fork() else 2
allocator = inspector.OrtAllocator()
os.write(1, b"%d %d\n" % (number, os.getpid()))
for count in itertools.count(1):
    with inspector.phase("a long name " * 20):
        allocator.allocate(count).close()
    struct.pack_into("q", progress, 8 * number, count)
