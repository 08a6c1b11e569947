"""Starts children in the way that its first argument names. Each keeps some outputs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from serving import feed, load

kept = []


def keep(count, session=None):
    session = session or load()
    kept.extend(session.run(None, feed())[0] for _ in range(int(count)))


def itself(*arguments):
    return [sys.executable, __file__, *map(str, arguments)]


def start_methods():
    for count, method in enumerate(("fork", "spawn", "forkserver"), 1):
        child = multiprocessing.get_context(method).Process(target=keep, args=(count,))
        child.start()
        child.join()
        print(child.exitcode)


def pools():
    for count, method in enumerate(("fork", "spawn", "forkserver"), 1):
        with multiprocessing.get_context(method).Pool(1) as pool:  # which ends by SIGTERM
            pool.map(keep, [count])


def clean_environments():
    subprocess.run(itself("show_and_keep", 1), env={}, check=True)
    os.waitpid(os.posix_spawn(sys.executable, itself("show_and_keep", 2), {"A": "b"}), 0)
    os.system(f"env -i {' '.join(itself('show_and_keep', 3))}")
    for _ in range(20):
        subprocess.run(["uname"], check=True)


def show_and_keep(count):
    print(sorted(os.environ.items()), flush=True)
    keep(count)


def exec_chain():
    keep(1)
    os.execv("/bin/sh", ["sh", "-c", f"exec {' '.join(itself('keep', 2))}"])


def killed_child():
    if not (child := os.fork()):
        keep(3)
        os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)


def daemon():
    if os.fork():
        return
    os.setsid()
    if not os.fork():
        keep(1)
        time.sleep(0.5)
        keep(1)


def forks_among_threads():
    session, is_done = load(), threading.Event()

    def work():
        while not is_done.is_set():
            session.run(None, feed(1))
            bytearray(200_000)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(30):
        if not (child := os.fork()):
            bytearray(300_000)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    is_done.set()


def until_told():
    keep(2)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print(os.getpid(), flush=True)
    while not Path("stop").exists():
        time.sleep(0.02)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
