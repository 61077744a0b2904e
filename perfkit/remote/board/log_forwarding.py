"""Passing what perfkit logs on a board to the laptop."""

import logging
from collections.abc import Callable

from perfkit.remote.messages import Logged

_perfkit_log = logging.getLogger("perfkit")


class _Forwarder(logging.Handler):
    def __init__(self, send: Callable[[Logged], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(Logged(record.levelno, self.format(record)))


def forward_log(send: Callable[[Logged], None], *, verbose: bool) -> None:
    _perfkit_log.addHandler(_Forwarder(send))
    if verbose:
        be_verbose()


def be_verbose() -> None:
    _perfkit_log.setLevel(logging.DEBUG)


def is_wanted(entry: Logged, *, verbose: bool) -> bool:
    return verbose or entry.level >= logging.WARNING
