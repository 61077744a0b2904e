"""File locks, so that two perfkit runs never measure each other."""

import contextlib
import fcntl
import logging
import os
from collections.abc import Callable, Iterator

from perfkit.measure.process.child import is_measured
from perfkit.measure.stop import Stop

_log = logging.getLogger(__name__)
_MACHINE_LOCK = "/tmp/perfkit.lock"  # not TMPDIR, which differs between users


def machine_lock() -> str | None:
    if is_measured():
        return None  # we are a workload of another perfkit, which holds the turn
    return os.environ.get("PERFKIT_LOCK", _MACHINE_LOCK)


@contextlib.contextmanager
def holding(path: str | None, stop: Stop, on_wait: Callable[[], None]) -> Iterator[None]:
    """The kernel frees the lock when its holder dies. Where there can be no lock, go ahead."""
    with contextlib.ExitStack() as held:
        try:
            if path:
                fd = _open_for_anyone(path)
                held.callback(os.close, fd)
                try:
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    on_wait()
                    with stop.cutting_short():
                        if not stop.signal:
                            fcntl.flock(fd, fcntl.LOCK_EX)
        except OSError as error:
            _log.warning(
                "%s cannot be locked: %s. Another perfkit may be measuring at the same time.",
                path,
                error.strerror,
            )
        yield


def _open_for_anyone(path: str) -> int:
    try:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    with contextlib.suppress(OSError):
        os.fchmod(fd, 0o644)
    return fd
