"""Counters opened with perf_event_open, for windows too short or too many for `perf stat`."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import resource
import struct

_SYSCALL_NUMBERS = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "loongarch64": 241, "ppc64le": 319}
_TIMES_ENABLED_AND_RUNNING = 3
_CLOSE_ON_EXEC = 8
_FLAG_BITS = {
    "disabled": 0,
    "exclude_user": 4,
    "exclude_kernel": 5,
    "exclude_hv": 6,
    "enable_on_exec": 12,
    "exclude_guest": 20,
}
_INHERIT = 1 << 1
_SPARE_FILES = 8  # left for the workload, which may still import a module or read its data


class Counters:
    """Counts events in every thread that the process has, and in those that it starts later.

    `events` maps a name to its encodings, one for each kind of core. An event that will not open is left
    out of `names`, and `refused` says why. Each takes one file descriptor for each thread.
    """

    def __init__(self, events: dict[str, list[dict[str, int]]]) -> None:
        self._fds: dict[str, list[int]] = {}
        self._kinds = {name: len(encodings) for name, encodings in events.items()}
        self._file_limits = allow_more_files()
        self.refused: dict[str, OSError] = {}
        threads = threads_of(os.getpid())
        for name, encodings in events.items():
            fds: list[int] = []
            try:
                for thread in threads:
                    with contextlib.suppress(ProcessLookupError):
                        fds.extend(open_counter(encoding, thread) for encoding in encodings)
                if fds and max(fds) + _SPARE_FILES >= self._file_limits[1]:
                    raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            except OSError as error:
                self.refused[name] = error
                _close(fds)
            if fds:
                self._fds[name] = fds
        self.names = list(self._fds)

    def read(self) -> list[int]:
        """The totals so far, in the order of `names`. Single reads: group reads fail while children fork."""
        return [sum(struct.unpack("QQQ", os.read(fd, 24))[0] for fd in fds) for fds in self._fds.values()]

    def multiplexed(self) -> list[str]:
        """The events that have not held a counter all the time, and whose counts are therefore short."""
        times = zip(self.names, self.times_ns())
        return [name for name, (enabled_ns, running_ns) in times if running_ns < 0.99 * enabled_ns]

    def times_ns(self) -> list[tuple[float, int]]:
        """For how long each event has been enabled, and for how much of that it has held a counter."""
        times = []
        for name, fds in self._fds.items():
            readings = [read_counter(fd) for fd in fds]
            enabled_ns = sum(reading[1] for reading in readings) / self._kinds[name]
            times.append((enabled_ns, sum(reading[2] for reading in readings)))
        return times

    def __enter__(self) -> Counters:
        return self

    def __exit__(self, *_: object) -> None:
        for fds in self._fds.values():
            _close(fds)
        if resource.getrlimit(resource.RLIMIT_NOFILE) == (self._file_limits[1],) * 2:
            resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limits)


def allow_more_files() -> tuple[int, int]:
    """Raises this process's soft limit on open files to its hard one. Returns the two as they were."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # then an event that finds no room says so
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return soft, hard


def threads_of(pid: int) -> list[int]:
    return [int(name) for name in os.listdir(f"/proc/{'self' if pid == os.getpid() else pid}/task")]


def read_counter(fd: int) -> tuple[int, int, int]:
    """The count, and the nanoseconds for which it was enabled, and for which it held a counter."""
    count, enabled_ns, running_ns = struct.unpack("QQQ", os.read(fd, 24))
    return count, enabled_ns, running_ns


def _close(fds: list[int]) -> None:
    while fds:
        os.close(fds.pop())


def open_counter(encoding: dict[str, int], thread: int) -> int:
    """It counts that thread, or this one for 0, and the threads and processes that it starts from now on."""
    number = _SYSCALL_NUMBERS.get(os.uname().machine)
    if number is None or ctypes.sizeof(ctypes.c_void_p) != 8:  # a 32-bit Python has other numbers
        raise OSError(errno.ENOSYS, "perf_event_open's number on this architecture is not known")
    flags = _INHERIT | sum(encoding.get(name, 0) << bit for name, bit in _FLAG_BITS.items())
    # perf_event_attr, in its 72-byte form.
    attr = struct.pack(
        "IIQQQQQIIQQ",
        *(encoding.get("type", 0), 72, encoding.get("config", 0), 0, 0, _TIMES_ENABLED_AND_RUNNING, flags),
        *(0, 0, encoding.get("config1", 0), encoding.get("config2", 0)),
    )
    arguments = map(ctypes.c_long, (thread, -1, -1, _CLOSE_ON_EXEC))
    libc = ctypes.CDLL(None, use_errno=True)
    fd: int = libc.syscall(ctypes.c_long(number), ctypes.create_string_buffer(attr, 72), *arguments)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
