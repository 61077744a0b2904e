"""This machine's memory bandwidth and fp32 compute rate, on as many threads as the workload has.

The result's fields are those of `Roofs` in record/profile.py.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import time
from typing import Any, Callable

from ..caches import beyond_cache_bytes
from . import Context

_MIB = 2**20
_PROBE_LIMIT_S = 300
_LONG_ENOUGH_S = 0.01


def run(context: Context) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "__version__"):
        return {}
    cpus, buffer_bytes = _allowed_cpus(), beyond_cache_bytes()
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
    return read_rates(done.stdout)


def read_rates(output: bytes) -> dict[str, list[dict[str, Any]]]:
    rates: dict[str, list[dict[str, Any]]] = {"bandwidth": [], "compute": []}
    unfinished = ""
    for quantity, per_second, source in map(json.loads, output.splitlines()):
        unfinished = source if quantity == "trying" else ""
        if not unfinished:
            rates[quantity].append({"per_second": round(per_second), "source": source, "independent": True})
    for rate in rates["compute"] if unfinished else ():  # as the RVV 1.0 loop does on a draft-vector core
        rate["source"] += f". The {unfinished} loop died here, so the machine's own roof may be far higher"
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
