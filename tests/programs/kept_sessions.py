"""Planted: each request makes a session, and none is released."""

from serving import digest, feed, load

sessions = []
for _ in range(8):
    sessions.append(load())
    print(digest(sessions[-1].run(None, feed())))
