"""Tells the time that a step lost to other processes from the time that it worked, slept or waited."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from typing import Iterator, NamedTuple


class Waits(NamedTuple):
    preempted_s: float  # a thread was ready to run, and had no CPU
    off_cpu_s: float  # the stepping thread did not run, for any reason


@contextlib.contextmanager
def noting_waits(waits: list[Waits]) -> Iterator[None]:
    queued, usage = _queued_ns(), resource.getrusage(resource.RUSAGE_THREAD)
    started, started_cpu = time.perf_counter(), time.thread_time()
    yield
    off_cpu_s = max(0.0, time.perf_counter() - started - (time.thread_time() - started_cpu))
    slept = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw > usage.ru_nvcsw
    longest_ns = max((now - queued.get(thread, 0) for thread, now in _queued_ns().items()), default=0)
    # A thread that never slept lost all of that time, perhaps to another virtual machine.
    waits.append(Waits(max(longest_ns / 1e9, 0 if slept else off_cpu_s), off_cpu_s))


def _queued_ns() -> dict[str, int]:
    """Each thread's total wait for a CPU. Empty on a kernel that does not keep it."""
    totals = {}
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/schedstat", "rb") as file:
            totals[thread] = int(file.read().split()[1])
    return totals
