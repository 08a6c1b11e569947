"""What the Python side asks of the operating system: files, folders and processes."""

import contextlib
import ctypes
import fcntl
import os
import platform
import resource
import shutil
import signal
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

from inspector.errors import InputError

_KEPT_SECONDS = 7 * 24 * 3600  # how long an abandoned recording waits to be recovered


def check_writable(path: Path) -> None:
    """Fails before long work whose result could not be saved."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission in {path.parent}.")


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    check_writable(path)
    target = path.resolve()
    partial = target.with_name(f".{target.name[:64]}.{os.urandom(4).hex()}.part")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def open_input(path: Path) -> BinaryIO:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}.")
        return path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def cache_folder(name: str) -> Path:
    """A folder that only this user can enter. It is on disk, where /tmp is often memory."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "allocscope"
    for root in (home, Path(tempfile.gettempdir()) / f"allocscope-{os.getuid()}"):
        with contextlib.suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.lstat().st_uid == os.getuid() and os.access(root, os.W_OK):
                (root / name).mkdir(mode=0o700, exist_ok=True)
                return root / name
    raise InputError(f"Cannot write to {home}. Set XDG_CACHE_HOME to a folder of yours.")


class Scratch:
    """A private folder for one recording, locked for as long as its maker lives."""

    def __init__(self, path: Path | None = None) -> None:
        """Makes a new one, or takes over the one at `path`: BlockingIOError if it is in use."""
        if path is None:
            self.tidy()
        self.path = path or Path(tempfile.mkdtemp(dir=cache_folder("recordings")))
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | (fcntl.LOCK_NB if path else 0))
        except BlockingIOError:
            os.close(self._lock)
            raise
        self.recording = self.path / "recording"

    @property
    def changed_at(self) -> float:
        return max(path.stat().st_mtime for path in (self.path, *self.path.iterdir()))

    @classmethod
    def abandoned(cls) -> list[Self]:
        """Recordings whose maker died, newest first. Old and useless ones are removed."""
        found = []
        for path in cache_folder("recordings").iterdir():
            with contextlib.suppress(OSError):
                # An empty one may be about to be locked by its maker.
                if any(path.iterdir()) or time.time() - path.stat().st_mtime > 60:
                    scratch = cls(path)
                    if (
                        scratch.recording.exists()
                        and time.time() - scratch.changed_at < _KEPT_SECONDS
                    ):
                        found.append(scratch)
                    else:
                        scratch.remove()
        return sorted(found, key=lambda scratch: -scratch.changed_at)

    @classmethod
    def tidy(cls) -> None:
        for scratch in cls.abandoned():
            scratch.keep()

    def keep(self) -> None:
        """Lets go of the folder and leaves it on the disk."""
        if self._lock >= 0:
            os.close(self._lock)
            self._lock = -1

    def remove(self) -> None:
        if self._lock >= 0:
            shutil.rmtree(self.path, ignore_errors=True)
        self.keep()


def give_back_start(path: Path, end: int) -> None:
    """Frees the disk under a recording up to `end`, apart from its header and the newest chunk."""
    chunk, keep_size_and_punch_hole = 2 << 20, 0x03
    if (length := end // chunk * chunk - 2 * chunk) > 0:
        with path.open("r+b") as file:  # a file system that cannot do it just keeps the bytes
            span = ctypes.c_int64(chunk), ctypes.c_int64(length)
            ctypes.CDLL(None).fallocate64(file.fileno(), keep_size_and_punch_hole, *span)


def describe_exit(status: int) -> str:
    """What ended a child process, to follow its name in a sentence."""
    if status >= 0:
        return f"exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-status, -status)} ({signal.strsignal(-status)})"


def children_usage() -> tuple[object, ...]:
    """A value that changes when this process starts another."""
    running: set[str] = set()
    for path in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):
            running.update(path.read_text().split())
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt, running


def machine_kind() -> str:
    """No host or user name: this goes into files that travel."""
    libc = " ".join(platform.libc_ver()).strip()
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} processors, {libc}"


def has_display() -> bool:
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
