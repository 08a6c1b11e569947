"""Keeps memory of several kinds. Each line that does is marked with its kind."""

import mmap
import threading

KEPT = []


def größe():
    KEPT.append(b"x" * (20 << 20))  # bytes


def strings():
    for number in range(300_000):
        _ = [f"{number:055}" for _ in range(3)]
        KEPT.append(f"{number:055}")  # strings


thread = threading.Thread(target=größe)
thread.start()
thread.join()
KEPT.append(mmap.mmap(-1, 32 << 20))  # mapping
for _ in range(12):
    KEPT[-1].write(bytes(1 << 20))
strings()
