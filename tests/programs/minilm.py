"""Runs MiniLM so many times. Its peak RSS and its growth after warming up go to stderr, in KiB."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort


def status(name):
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0])


options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options)
feed = {entry.name: np.ones((1, int(sys.argv[3])), np.int64) for entry in session.get_inputs()}
for number in range(int(sys.argv[2])):
    total = session.run(None, feed)[0].sum()
    if number == 2:
        warm = status("VmRSS")
print(float(total).hex())
print(status("VmHWM"), status("VmRSS") - warm, file=sys.stderr)
