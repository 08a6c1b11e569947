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


def serve(request):
    usual, strangers = sys.getrefcount(KEPT), 0
    while not Path(stop).exists():
        KEPT.append(request())
        strangers += sys.getrefcount(KEPT) != usual
        time.sleep(0.005)
    time.sleep(0.5)  # a search may be under way
    print(strangers, round(sys.getswitchinterval(), 6), gc.isenabled())


if way == "runs":
    from serving import feed, load

    session = load(model)
    worker = threading.Thread(target=serve, args=[lambda: session.run(None, feed())])
    worker.start()
    worker.join()  # the main thread runs no Python until the end
else:
    serve(lambda: b"x" * 100_000)
