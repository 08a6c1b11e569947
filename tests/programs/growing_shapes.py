"""Planted: one large request extends the arena, which stays that large."""

from serving import digest, feed, load

session = load()
for rows in (8, 16, 64, 4096, 8, 8):
    print(digest(session.run(None, feed(rows))))
