"""The worker's line to the supervisor: one JSON object a line, each way."""

from __future__ import annotations

import json
import os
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

    def ask(self, message: Message) -> Any:
        """Wait for the answer, so that the supervisor does its work between phases, not in them."""
        if os.getpid() != self._pid:
            os._exit(0)  # a child that the workload forked has fallen through into our code
        self._outgoing.write(json.dumps(message).encode() + b"\n")
        self._outgoing.flush()
        return self.receive()

    def receive(self) -> Any:
        line = self._incoming.readline()
        if not line:
            os._exit(1)  # the supervisor is gone
        return json.loads(line)
