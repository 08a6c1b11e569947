"""Leaks until a file appears: leaking_service.py runs|no_runtime MODEL FILE

It prints how often it saw a stranger's reference to its list, and the interpreter's settings.
"""

import gc
import sys
import threading
import time
from pathlib import Path

way, model, stop = sys.argv[1:]
KEPT = []
DEFAULT_SETTINGS = 0.005, True


def settings():
    return round(sys.getswitchinterval(), 6), gc.isenabled()


def serve(request):
    usual, strangers = sys.getrefcount(KEPT), 0
    while not Path(stop).exists():
        KEPT.append(request())
        strangers += sys.getrefcount(KEPT) != usual
        time.sleep(0.005)
    deadline = time.monotonic() + 30
    while (seen := settings()) != DEFAULT_SETTINGS and time.monotonic() < deadline:
        time.sleep(0.02)  # a search is under way, and the next may start at any moment
    print(strangers, *seen)


if way == "runs":
    from serving import feed, load

    session = load(model)
    worker = threading.Thread(target=serve, args=[lambda: session.run(None, feed())])
    worker.start()
    worker.join()  # the main thread runs no Python until the end
else:
    serve(lambda: b"x" * 100_000)
