"""Measuring a script's regions. The sums go into memory that the supervisor shares, so a crash loses none."""

from __future__ import annotations

import _socket
import array
import contextlib
import json
import mmap
import os
import struct
import time
from typing import Iterator

from .counters import open_counter, threads_of

MOST_REGIONS = 200
MOST_PASSED_FDS = 250  # Linux's limit for one message
HEADER = struct.Struct("q??")  # the highest peak that was reset; too many names; a reading failed
_NAME_BYTES = 400  # the longest name, in the longest characters


def slot_layout(events: int) -> struct.Struct:
    """Entries, nanoseconds and peak bytes; each event's count, time enabled and time running; the name."""
    return struct.Struct(f"{3 + 3 * events}q{_NAME_BYTES}s")


def peer_of(line: _socket.socket) -> tuple[int, int]:
    """Its process and its user."""
    pid, user, _ = struct.unpack("iII", line.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
    return pid, user


class _Region:
    def __init__(self, name: str, offset: int, events: int) -> None:
        self.name, self.offset = name.encode(errors="replace"), offset
        self.entries = self.nanoseconds = self.peak_bytes = self.depth = self.began_ns = 0
        self.sums = [0] * (3 * events)
        self.before: list[bytes] = []


class Meter:
    def __init__(self, line: _socket.socket) -> None:
        if peer_of(line)[1] not in (0, os.getuid(), os.stat(f"/proc/{os.getppid()}").st_uid):
            raise PermissionError("another user's program has taken perfkit's name")
        message, passed, _, _ = line.recvmsg(
            1 << 16, _socket.CMSG_SPACE(4 * (MOST_PASSED_FDS + 1)), _socket.MSG_CMSG_CLOEXEC
        )
        events = json.loads(message)
        shared, *lent = array.array("i", passed[0][2])
        self._memory = mmap.mmap(shared, 0)
        os.close(shared)
        self._fds: list[int] = []
        self._events: list[int] = []  # the one that each descriptor counts
        for number, event in enumerate(events):
            fds = [lent.pop(0) for _ in range(event["lent"])] or _open_everywhere(event["encodings"])
            self._fds += fds
            self._events += [number] * len(fds)
        self._sizes = [24] * len(self._fds)
        self._readings = struct.Struct(f"{3 * len(self._fds)}q")
        self._slot, self._event_count = slot_layout(len(events)), len(events)
        self._status = os.open("/proc/self/status", os.O_RDONLY)
        self._regions: dict[str, _Region] = {}
        self._highest_bytes, self._is_full, self._is_broken = 0, False, False

    def enter(self, name: str) -> None:
        region = self._regions.get(name) or self._add(name)
        if region is None or self._is_broken:
            return
        region.depth += 1
        if region.depth == 1:  # counts are the whole process's, so entries that overlap share one window
            try:
                # A peak that is no higher than the region's own cannot change it, and resetting is slow.
                if (peak_bytes := self._peak_bytes()) > region.peak_bytes >= 0:
                    self._reset_peak(region, peak_bytes)
                region.before = list(map(os.read, self._fds, self._sizes))
                region.began_ns = time.monotonic_ns()
            except (OSError, ValueError):
                self._give_up()

    def leave(self, name: str) -> None:
        ended_ns, region = time.monotonic_ns(), self._regions.get(name)
        if region is None or not region.depth or self._is_broken:
            return
        region.depth -= 1
        region.entries += 1
        if region.depth:
            return
        try:
            after = self._readings.unpack(b"".join(map(os.read, self._fds, self._sizes)))
            before = self._readings.unpack(b"".join(region.before))
            if region.peak_bytes >= 0:
                region.peak_bytes = max(region.peak_bytes, self._peak_bytes())
        except (OSError, ValueError, struct.error):
            self._give_up()
            return
        region.nanoseconds += ended_ns - region.began_ns
        for place, event in enumerate(self._events):
            for part in range(3):
                region.sums[3 * event + part] += after[3 * place + part] - before[3 * place + part]
        self._save(region)

    def _add(self, name: str) -> _Region | None:
        if len(self._regions) >= MOST_REGIONS:
            self._is_full = True
            self._save_header()
            return None
        region = _Region(name, HEADER.size + len(self._regions) * self._slot.size, self._event_count)
        self._regions[name] = region
        self._save(region)
        return region

    def _peak_bytes(self) -> int:
        status = os.pread(self._status, 1 << 16, 0)
        return 1024 * int(status[status.index(b"VmHWM:") + 6 :].split(None, 1)[0])

    def _reset_peak(self, entered: _Region, peak_bytes: int) -> None:
        """The regions that are open, and the command as a whole, keep the peak that is lost."""
        for region in self._regions.values():
            if region.depth and region is not entered and region.peak_bytes >= 0:
                region.peak_bytes = max(region.peak_bytes, peak_bytes)
        self._highest_bytes = max(self._highest_bytes, peak_bytes)
        self._save_header()
        try:
            with open("/proc/self/clear_refs", "wb", buffering=0) as file:
                file.write(b"5")
        except OSError:
            entered.peak_bytes = -1  # it cannot be known

    def _give_up(self) -> None:
        self._is_broken = True
        self._save_header()

    def _save_header(self) -> None:
        HEADER.pack_into(self._memory, 0, self._highest_bytes, self._is_full, self._is_broken)

    def _save(self, region: _Region) -> None:
        figures = (region.entries, region.nanoseconds, region.peak_bytes, *region.sums)
        self._slot.pack_into(self._memory, region.offset, *figures, region.name)


def _open_everywhere(encodings: list[dict[str, int]]) -> list[int]:
    fds: list[int] = []
    try:
        fds.extend(counters_in(os.getpid(), encodings))
    except OSError:  # the event is then shown as not counted
        while fds:
            os.close(fds.pop())
    return fds


def counters_in(pid: int, encodings: list[dict[str, int]]) -> Iterator[int]:
    for thread in threads_of(pid):
        with contextlib.suppress(ProcessLookupError):
            for encoding in encodings:
                yield open_counter(encoding, thread)
