"""Prints all that it can see of how it was started, and ends as its first argument says."""

import atexit
import os
import signal
import sys

print(sys.argv, sys.orig_argv[1:], sys.path, __name__, sys.stdin.read(), "numpy" in sys.modules)
print(sorted(os.environ.items()), flush=True)
os.system("env | sort")
atexit.register(print, "at exit")
match sys.argv[1]:
    case "raise":
        raise ValueError("planted")
    case "exit":
        sys.exit(7)
    case "_exit":
        os._exit(3)
    case "read":
        print(os.read(int(sys.argv[2]), 100))
    case "close":
        os.closerange(3, 256)
        print(sum(range(5_000_000)))
    case name if name.startswith("SIG"):
        signal.raise_signal(getattr(signal, name))
