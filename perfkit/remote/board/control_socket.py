"""How a new ssh session reaches a running supervisor: a socket that exists for just as long as it does."""

import os
import socket
import struct
from dataclasses import dataclass

# The names are abstract: they need no file system that can hold a socket, and no reboot leaves one behind.


@dataclass(frozen=True)
class Follow:
    """What an agent says on connecting, as it passes its session's output to the supervisor."""

    seen: int
    stop: bool
    verbose: bool = False


def listen() -> tuple[str, socket.socket]:
    name = f"perfkit-{os.urandom(12).hex()}"
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen()
    return name, listener


def connect(name: str) -> socket.socket | None:
    """None when the supervisor has ended."""
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(f"\0{name}") == 0 and is_ours(connection):
        return connection
    connection.close()
    return None


def is_ours(connection: socket.socket) -> bool:
    """An abstract socket has no permissions, so each side checks the other's user."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.getuid())
