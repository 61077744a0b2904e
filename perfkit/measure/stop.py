"""Ctrl-C and SIGTERM as a request to stop, honoured where a record can still be written."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


def start_thread(work: Callable[[], None]) -> threading.Thread:
    """It takes no signal: one must reach the main thread, to cut its waits short."""
    thread = threading.Thread(target=work, daemon=True)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # threads inherit the mask
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return thread


class Stop:
    def __init__(self) -> None:
        self.signal = ""
        self._raising = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Stop":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
            # A dropped terminal does not end a run. SIG_IGN would be inherited by the workload.
            self._previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, lambda *_: None)
            if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # no child's status could be read
                self._previous[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        return self

    @property
    def ignored(self) -> list[int]:
        """The signals that our caller ignores, as under nohup, and that a workload should ignore too."""
        return [number for number, handler in self._previous.items() if handler == signal.SIG_IGN]

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def cutting_short(self) -> Iterator[None]:
        """Leave the block at once on a request to stop: for waits in which nothing can be lost."""
        try:
            self._raising = True
            yield
        except KeyboardInterrupt:
            pass
        finally:
            self._raising = False

    def _note(self, number: int, _: object) -> None:
        self.signal = signal.Signals(number).name
        if self._raising:
            self._raising = False
            raise KeyboardInterrupt
