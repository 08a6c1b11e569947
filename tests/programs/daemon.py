"""Closes every descriptor, as a daemon does, then opens files of its own and goes on inferring."""

import os
import tempfile

from serving import feed, load

CONTENT = b"mine" * (4 << 20)

session, inputs = load(), feed(1)
for _ in range(200):
    session.run(None, inputs)
os.closerange(3, 256)
files = [tempfile.TemporaryFile(buffering=0) for _ in range(6)]  # noqa: SIM115
for file in files:
    file.write(CONTENT)
for _ in range(19_802):
    session.run(None, inputs)
for file in files:
    file.seek(0)
    print(file.fileno(), file.read() == CONTENT)
