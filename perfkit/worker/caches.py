"""The size of the last cache, and of a buffer that does not fit in it."""

from __future__ import annotations

import contextlib
import glob

_MIB = 2**20


def last_cache_bytes() -> int:
    """0 where the kernel does not say, as on many boards."""
    cache_bytes = 0
    for path in glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size"):
        with contextlib.suppress(OSError, ValueError), open(path) as file:
            cache_bytes = max(cache_bytes, int(file.read().strip().rstrip("K")) * 1024)
    return cache_bytes


def beyond_cache_bytes() -> int:
    """Two of these are well beyond the last cache, and well within the free memory."""
    with open("/proc/meminfo") as file:
        free_bytes = next(int(line.split()[1]) * 1024 for line in file if line.startswith("MemAvailable"))
    return max(_MIB, min(max(4 * last_cache_bytes(), 32 * _MIB), 256 * _MIB, free_bytes // 8))
