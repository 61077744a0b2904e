"""Timings that cannot be trusted: a warm-up that never settled, and a noisy machine.

These carry no share. They put the figures in doubt, but name no part of the step to make faster.
"""

from collections.abc import Iterator
from itertools import pairwise

from perfkit.analysis.contention import is_crowded, is_oversubscribed, other_cpus
from perfkit.analysis.findings import Finding
from perfkit.analysis.metrics import median, metrics_of, phases_named, quantile, step_seconds
from perfkit.analysis.units import counted, duration, figure, percent
from perfkit.record.run import Process, Record

_LEAST_TIMINGS = 9
_LEAST_FALL = 0.2
_LEAST_SPREAD = 0.25


def find(record: Record) -> Iterator[Finding]:
    if record.case.kind == "import":
        return
    unsettled = [finding for process in record.processes for finding in _unsettled(process)]
    if len(unsettled) * 2 > len(record.processes) and not is_oversubscribed(record):
        yield unsettled[0]
    yield from _noisy(record, drifting=bool(unsettled))


def _unsettled(process: Process) -> Iterator[Finding]:
    timings = step_seconds(process)
    if len(timings) < _LEAST_TIMINGS:
        return
    third = len(timings) // 3
    parts = [sorted(part) for part in (timings[:third], timings[third:-third], timings[-third:])]
    # Noise only adds time, so the fast end of each third shows the workload's own drift.
    floors = [quantile(part, 0.1) for part in parts]
    falling = all(later <= earlier * 1.05 for earlier, later in pairwise(floors))
    early_s, late_s = median(parts[0]) or 0, median(parts[-1]) or 0
    if not (
        falling and floors[-1] < floors[0] * (1 - _LEAST_FALL) and late_s < floors[0] * (1 - _LEAST_FALL)
    ):
        return
    warmed = sum(phase.steps or 0 for phase in phases_named(process, "warmup"))
    measured = sum(phase.steps or 0 for phase in phases_named(process, "steady"))
    seen = (
        f"The warm-up of {counted(warmed, 'step')} never settled: the steady steps fell from "
        f"{duration(early_s)} in their first third to {duration(late_s)} in their last."
    )
    yield Finding("warmup-unsettled", "warning", seen, f"Try --warmup {2 * (warmed + measured)}.")


def _noisy(record: Record, *, drifting: bool) -> Iterator[Finding]:
    others, metrics = other_cpus(record), metrics_of(record)
    enough = sum(len(step_seconds(process)) for process in record.processes) >= _LEAST_TIMINGS
    scattered = enough and not drifting and (metrics.spread or 0) >= _LEAST_SPREAD
    spread = (
        f" The middle half of the steps spans {percent(metrics.spread)} of their median." if scattered else ""
    )
    if is_crowded(record) or (scattered and (others or 0) >= 0.5):
        seen = (
            f"The machine was noisy: other processes kept {figure(others)} of its "
            f"{counted(record.machine.cpus or 0, 'CPU')} busy during the measured steps.{spread}"
        )
        advice = "Stop them, or keep the workload apart from them with --cpus, and measure again."
        yield Finding("noisy-machine", "warning", seen, advice)
    elif scattered and not is_oversubscribed(record):
        advice = (
            "The machine may be noisy, or the steps unequal. Use -r 3 and a longer --min-time to compare."
        )
        yield Finding("uneven-steps", "note", spread.strip(), advice)
