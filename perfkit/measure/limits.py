"""The CPUs and the memory that this process may use, under every control group above it."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cpus(pinned: set[int] | None, top: Path = Path("/")) -> int:
    counts = [len(pinned or os.sched_getaffinity(0))]
    for group in _groups("cpu", top):
        quota = _numbers(group / "cpu.max") or _numbers(
            group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and all(quota):
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def memory_limit_bytes(top: Path = Path("/")) -> int | None:
    files = (
        group / name for group in _groups("memory", top) for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min(_numbers(*files), default=None)


def _groups(controller: str, top: Path) -> Iterator[Path]:
    """In a container the process's own group is mounted as the root, which is among these."""
    root = top / "sys/fs/cgroup"
    yield root
    for controllers, path in re.findall(
        r"^\d+:([^:]*):/(.*)$", _text(top / "proc/self/cgroup"), re.MULTILINE
    ):
        if not controllers or controller in controllers.split(","):  # version 2 names none
            own = PurePosixPath(path)
            yield from (root / (controller if controllers else "") / group for group in (own, *own.parents))


def _numbers(*paths: Path) -> list[int]:
    """No limit is written as `max` or -1, and gives no number."""
    return [int(word) for path in paths for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
