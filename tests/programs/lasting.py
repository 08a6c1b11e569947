"""Does one thing many times. Twenty times on the way, it prints what recording takes by then."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from serving import load


def anonymous_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) << 10


def disk_bytes():
    total = 0
    for folder, _, names in os.walk(os.environ["XDG_CACHE_HOME"]):
        for name in names:
            try:
                total += Path(folder, name).lstat().st_blocks * 512
            except FileNotFoundError:
                continue
    return total


def runs():
    session.run(None, inputs)


def sessions():
    load("tiny.onnx").run(None, inputs)


def workers():
    if not os.fork():
        for _ in range(50):
            session.run(None, inputs)
        os._exit(0)
    os.wait()


session, inputs = load("tiny.onnx"), {"x": np.ones(4, np.float32)}
step, count = globals()[sys.argv[1]], int(sys.argv[2])
for _ in range(20):
    for _ in range(count // 20):
        step()
    sizes = {"program": anonymous_bytes("self"), "supervisor": anonymous_bytes(os.getppid())}
    print(json.dumps(sizes | {"disk": disk_bytes()}), flush=True)
