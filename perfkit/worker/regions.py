"""`perfkit.region`, as a user's script imports it. All else is loaded only under perfkit."""

from __future__ import annotations

import _socket
import _thread
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .region_meter import Meter

_LONGEST_NAME = 100
_lock = _thread.RLock()
_meter: Meter | None = None
_has_looked = False


class region:
    """Under `perfkit stat -- COMMAND`, gives a `with` block its own time, counts and peak memory.

    It may be nested, and entered many times. Anywhere else it does nothing.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME:
            raise ValueError(
                f'A region needs a name of 1 to {_LONGEST_NAME} characters, as in region("decode").'
            )
        self._name = name

    def __enter__(self) -> None:
        if _meter or not _has_looked:
            with _lock:
                if not _has_looked:
                    _look_for_perfkit()
                if _meter:
                    _meter.enter(self._name)

    def __exit__(self, *_: object) -> None:
        if _meter:
            with _lock:
                _meter.leave(self._name)


def socket_name(keeper_pid: int) -> str:
    """A variable would be simpler, but a command is to see the environment that it has without perfkit."""
    return f"\0perfkit-regions-{keeper_pid}"


def _look_for_perfkit() -> None:
    global _meter, _has_looked
    _has_looked = True
    pid = os.getppid()
    try:
        while pid > 1:
            line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
            try:
                if not line.connect_ex(socket_name(pid)):
                    from .region_meter import Meter

                    _meter = Meter(line)
                    return
            finally:
                line.close()
            with open(f"/proc/{pid}/stat", "rb") as stat:
                pid = int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, AttributeError, ValueError):
        pass  # this is not Linux, or no perfkit that it may talk to is above it


def _start_afresh() -> None:
    global _lock, _meter, _has_looked
    _lock, _meter, _has_looked = _thread.RLock(), None, False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
