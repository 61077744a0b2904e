"""Turning one attached perf on and off, through its control FIFOs."""

from __future__ import annotations

import os


class Switch:
    def __init__(self, fifos: list[str] | None) -> None:
        """Without FIFOs, or once its perf has died, a switch does nothing and `alive` is false."""
        self.alive = False
        self._fds: list[int] = []
        if not fifos:
            return
        try:
            for path, mode in zip(fifos, (os.O_WRONLY, os.O_RDONLY)):
                self._fds.append(os.open(path, mode | os.O_NONBLOCK))
        except OSError:
            return
        # This perf has answered the supervisor, and its death ends the read. Polling with a limit would
        # add thousands of instructions to every phase.
        os.set_blocking(self._fds[1], True)
        self.alive = True

    def on(self) -> None:
        self._tell(b"enable\n")

    def off(self) -> None:
        self._tell(b"disable\n")

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())

    def _tell(self, command: bytes) -> None:
        if self.alive:
            try:
                os.write(self._fds[0], command)
                self.alive = bool(os.read(self._fds[1], 16))
            except OSError:
                self.alive = False
