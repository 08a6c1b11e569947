"""The program that every tool observes. For each line of input it does one round of work, and
prints the seconds taken. Its argument is the name of a loop, or the path of MiniLM."""

import collections
import json
import os
import sys
import time

import numpy as np

clock = time.process_time if os.environ.get("BENCHMARK_CPU_TIME") else time.perf_counter
DOCUMENT = json.dumps(
    [{"id": n, "text": "word " * (n % 400), "tags": [n] * 80} for n in range(500)]
)


def small_bytes():
    for _ in range(100_000):
        bytes(600)  # just too large for Python's own arenas


def empty_arrays(size):
    for _ in range(50_000):
        np.empty(size, np.uint8)


def deep(work, levels=60):
    return deep(work, levels - 1) if levels else work()


def copies(size):
    """The quickest loop that allocates: a turn takes less than half of `numpy.empty`'s time."""
    data = bytes(size)
    for _ in range(100_000):
        data + b"x"


def appends(size):
    for _ in range(50):
        text = "x" * size
        for _ in range(4000):
            text += "y"


def from_two_callers(keep):
    """Only the outermost of 60 frames tells the two callers' blocks apart."""
    queue = collections.deque(maxlen=keep)

    def fill():
        for _ in range(1000):
            queue.append(np.empty(40_000, np.uint8))

    for _ in range(25):
        deep(fill)
        deep(fill)


def many_lines(size):
    code = compile("for _ in range(250):\n" + f" np.empty({size}, np.uint8)\n" * 200, "", "exec")
    return lambda: exec(code)


def queued(make, size, count):
    def work():
        queue = collections.deque(maxlen=count)
        for _ in range(50_000):
            queue.append(make(size, np.uint8))

    return work


LOOPS = {
    "JSON": lambda: [len(json.loads(DOCUMENT)) for _ in range(5)],
    "bytes of 600": small_bytes,
    "copies of 2 KB": lambda: copies(2_000),
    "copies of 9 KB": lambda: copies(9_000),
    "appends to a string of 40 KB": lambda: appends(40_000),
    "empty arrays of 40 KB": lambda: empty_arrays(40_000),
    "the same, 60 calls deep": lambda: deep(lambda: empty_arrays(40_000)),
    "the same, from 200 lines": many_lines(40_000),
    "empty arrays of 200 KB": lambda: empty_arrays(200_000),
    "empty arrays of 4 MB": lambda: empty_arrays(4_000_000),
    "4 MB from 200 lines": many_lines(4_000_000),
    "empty arrays of 2 KB, the last 8,000 kept": queued(np.empty, 2_000, 8_000),
    "empty arrays of 40 KB, the last 500 kept": queued(np.empty, 40_000, 500),
    "empty arrays of 200 KB, the last 16 kept": queued(np.empty, 200_000, 16),
    "arrays of 40 KB of ones, the last 500 kept": queued(np.ones, 40_000, 500),
    "60 calls deep from two callers, the last one kept": lambda: from_two_callers(1),
    "60 calls deep from two callers, the last 500 kept": lambda: from_two_callers(500),
}


def minilm(path):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    feed = {entry.name: np.ones((1, 128), np.int64) for entry in session.get_inputs()}
    return lambda: session.run(None, feed)


if __name__ == "__main__":
    work = LOOPS.get(sys.argv[1]) or minilm(sys.argv[1])
    for _ in sys.stdin:
        start = clock()
        work()
        print("took", clock() - start, flush=True)
