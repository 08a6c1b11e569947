"""Passes the signals that `allocscope run` receives on to its program, each exactly once."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator

from inspector.system import proc

_NAMES = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGWINCH")
_DELIVERY_SECONDS = 0.05  # a service manager signals the processes one after another


class _Witness:
    """An idle process in our group, with its signals blocked.

    A terminal, `timeout` and systemd signal a whole group, so the program has the signal already,
    and a second one could interrupt its shutdown. Such a signal stays pending in the witness.
    """

    def __init__(self) -> None:
        their_end, self._pipe = os.pipe()  # it ends when the pipe closes
        try:
            self._pid = os.posix_spawnp(
                "cat",
                ["cat"],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, their_end, 0)],
                setsigmask=signal.valid_signals(),
            )
        except OSError:  # every signal is then passed on
            self._pid = 0
        os.close(their_end)

    def has_received(self, number: int) -> bool:
        return proc.has_pending_signal(self._pid, number)

    def end(self) -> None:
        os.close(self._pipe)
        if self._pid:
            with contextlib.suppress(OSError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)


@contextlib.contextmanager
def catching_signals() -> Iterator[Callable[[], list[tuple[int, bool]]]]:
    """Gives a function that lists each signal since its last call, and if the whole group got it.

    The handlers stay after the block, so that no signal interrupts the saving of the file.
    """
    received: list[int] = []
    for number in (getattr(signal, name) for name in _NAMES):
        if signal.getsignal(number) != signal.SIG_IGN:  # which the program inherits, as by nohup
            signal.signal(number, lambda number, _: received.append(number))
    witness = _Witness()

    def take() -> list[tuple[int, bool]]:
        nonlocal witness
        if not received:
            return []
        time.sleep(_DELIVERY_SECONDS)
        former, witness = witness, _Witness()
        numbers = dict.fromkeys(received.pop(0) for _ in range(len(received)))
        found = [(number, former.has_received(number)) for number in numbers]
        former.end()
        return found

    try:
        yield take
    finally:
        witness.end()
