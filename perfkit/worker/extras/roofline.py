"""This machine's memory bandwidth and fp32 compute rate, on as many threads as the workload has.

The result's fields are those of `Roofs` in record/profile.py.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import subprocess
import sys
import time
from typing import Any, Callable

from . import Context

_MIB = 2**20
_PROBE_LIMIT_S = 300
_LONG_ENOUGH_S = 0.01


def run(context: Context) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "__version__"):
        return {}
    cpus, buffer_bytes = _allowed_cpus(), _buffer_bytes()
    threads = min(torch.get_num_threads(), len(cpus))
    on_cpu = context.config.device.partition(":")[0] == "cpu"
    rates = _probe(context, threads, buffer_bytes, cpus) if on_cpu else {"bandwidth": [], "compute": []}
    rates["compute"].append(_matrix_rate(torch, context))
    bandwidth = rates["bandwidth"] or [_copy_rate(torch, context, buffer_bytes if on_cpu else 256 * _MIB)]
    roofs = {"threads": threads, "bandwidth": bandwidth[0], "compute": rates["compute"]}
    return {**roofs, "buffer_bytes": buffer_bytes if on_cpu else 256 * _MIB}


def _probe(
    context: Context, threads: int, buffer_bytes: int, cpus: set[int]
) -> dict[str, list[dict[str, Any]]]:
    """Whatever the probe measured before it ended, however it ended."""
    rates: dict[str, list[dict[str, Any]]] = {"bandwidth": [], "compute": []}
    program = os.path.join(os.path.dirname(os.path.dirname(__file__)), "profiling", "roofline_probe.py")
    command = [sys.executable, "-S", "-I", program, *map(str, (threads, buffer_bytes, *cpus))]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_PROBE_LIMIT_S, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        print(f"The roofline's probe did not finish, so the roofs are torch's own: {error}", file=sys.stderr)
        return rates
    complaints = done.stderr.decode(errors="replace")
    context.tell({"kind": "program", "words": command, "status": done.returncode, "complaints": complaints})
    for quantity, per_second, source in map(json.loads, done.stdout.splitlines()):
        rates[quantity].append({"per_second": round(per_second), "source": source, "independent": True})
    return rates


def _matrix_rate(torch: Any, context: Context) -> dict[str, Any]:
    size, best = 64, 0.0
    while True:
        matrix = torch.ones(size, size, dtype=torch.float32, device=context.config.device)
        product = torch.empty_like(matrix)
        seconds = _shortest_s(context, torch.mm, matrix, matrix, out=product)
        best = max(best, 2 * size**3 / seconds)
        if seconds > _LONG_ENOUGH_S or size >= (1024 if matrix.device.type == "cpu" else 8192):
            return {"per_second": round(best), "source": "torch's matrix product"}
        size *= 2


def _copy_rate(torch: Any, context: Context, buffer_bytes: int) -> dict[str, Any]:
    source = torch.ones(buffer_bytes // 4, dtype=torch.float32, device=context.config.device)
    seconds = _shortest_s(context, torch.empty_like(source).copy_, source)
    return {"per_second": round(2 * buffer_bytes / seconds), "source": "torch's copy"}


def _shortest_s(context: Context, work: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    timings = []
    for _ in range(3):
        context.synchronize()
        started = time.perf_counter()
        work(*args, **kwargs)
        context.synchronize()
        timings.append(time.perf_counter() - started)
    return min(timings)


def _allowed_cpus() -> set[int]:
    """Of any thread: OMP_PROC_BIND pins this one to a single core."""
    cpus: set[int] = set()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):
            cpus |= os.sched_getaffinity(int(thread))
    return cpus


def _buffer_bytes() -> int:
    """Two of these are well beyond the last cache, and well within the free memory."""
    cache_bytes = 0
    for path in glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size"):
        with contextlib.suppress(OSError, ValueError), open(path) as file:
            cache_bytes = max(cache_bytes, int(file.read().strip().rstrip("K")) * 1024)
    with open("/proc/meminfo") as file:
        free_bytes = next(int(line.split()[1]) * 1024 for line in file if line.startswith("MemAvailable"))
    return max(_MIB, min(max(4 * cache_bytes, 32 * _MIB), 256 * _MIB, free_bytes // 8))
