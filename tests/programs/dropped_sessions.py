"""Makes and drops many sessions, and prints how many KiB it grew by over the last 1,000."""

import sys
from pathlib import Path

from serving import feed, load


def anonymous_kib():
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])


kept = load().run(None, feed())[0]  # its owner is not released, so nothing may take its place
total = kept.sum()
for number in range(1600):
    if number == 600:
        before = anonymous_kib()
    load().run(None, feed())
print(kept.sum() == total)
print(anonymous_kib() - before, file=sys.stderr)
