"""Holds a model in one of the ways that cost its size again: model_copies.py MODEL WAY"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

model, way = sys.argv[1:]
options = ort.SessionOptions()
options.intra_op_num_threads = 1
if way == "mapped":
    options.add_session_config_entry("session.disable_prepacking", "1")
source = Path(model).read_bytes() if way == "bytes" else model
sessions = [ort.InferenceSession(source, options) for _ in range(3 if way == "mapped" else 1)]
del source
for session in sessions:
    session.run(None, {"ids": np.arange(8)})
kept = np.ones(2 << 20, np.uint8)  # here
