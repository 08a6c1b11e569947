"""Planted: freed blocks lie between small ones that stay, so malloc cannot return their pages."""

from serving import digest, feed, load

session = load()
blocks = [b"x" * size for _ in range(2000) for size in (60_000, 1000)]
del blocks[::2]
print(digest(session.run(None, feed())))
