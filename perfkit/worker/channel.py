"""The worker's line to the supervisor: one JSON object a line, each way."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .protocol import Message


class Channel:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        for fd in (read_fd, write_fd):
            os.set_inheritable(fd, False)
        self._incoming = os.fdopen(read_fd, "rb")
        self._outgoing = os.fdopen(write_fd, "wb")
        self._pid = os.getpid()
        self._pipes = {fd: _identity(fd) for fd in (read_fd, write_fd)}

    def leave_if_forked(self) -> None:
        """A child that the workload forked has come back into our code. It ends as it would in a script."""
        if os.getpid() != self._pid:
            raise sys.exc_info()[1] or SystemExit(0)

    def ask(self, message: Message) -> Any:
        """Wait for the answer, so that the supervisor does its work between phases, not in them."""
        self.leave_if_forked()
        if any(_identity(fd) != pipe for fd, pipe in self._pipes.items()):
            os.write(2, b"The workload closed a file descriptor that is perfkit's line to it.\n")
            os._exit(1)
        self._outgoing.write(json.dumps(message).encode() + b"\n")
        self._outgoing.flush()
        return self.receive()

    def receive(self) -> Any:
        line = self._incoming.readline()
        if not line:
            os._exit(1)  # the supervisor is gone
        return json.loads(line)


def _identity(fd: int) -> tuple[int, int] | None:
    """The number of a descriptor that was closed may since have gone to one of the workload's files."""
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino
