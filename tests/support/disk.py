"""The disk that a bounded recording takes."""

import os

# What stays depends on where the reads fell. At most it is the first MiB, 2 MiB behind the last
# freeing, 2 MiB read since then, and the recorder's next chunk of 256 KiB. The kernel may round
# that chunk up to a folio of 2 MiB.
MOST_DISK_BYTES = 7.5 * 2**20
LEAST_WRITTEN_BYTES = 12 << 20


def is_given_back(path):
    """Fails for a recording so short that it could pass with nothing freed."""
    with path.open("rb") as file:
        os.lseek(file.fileno(), LEAST_WRITTEN_BYTES, os.SEEK_DATA)  # root's file has a sparse tail
    return path.stat().st_blocks * 512 < MOST_DISK_BYTES
