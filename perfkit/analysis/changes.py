"""What moved between two sides: phases, counters and operators."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfkit.analysis.counts import totals
from perfkit.analysis.intervals import Estimate, centre, estimate
from perfkit.analysis.metrics import metrics_of, phase_seconds
from perfkit.analysis.operators import operator_rows
from perfkit.analysis.pools import Pool
from perfkit.record.events import split_name
from perfkit.record.run import TTFB_PHASES, Record

_LEAST_OPERATOR_SHARE = 0.01  # of the longer step; a smaller move explains nothing


@dataclass(frozen=True)
class Change:
    """None: that side has no such figure."""

    name: str
    a: float | None
    b: float | None
    unit: str
    estimate: Estimate


def phase_changes(a: Pool, b: Pool) -> list[Change]:
    ours, theirs = _phase_figures(a), _phase_figures(b)
    return [
        _change(name, ours[name], theirs[name], "bytes" if name == "peak memory" else "s")
        for name in ours
        if name in theirs
    ]


def counter_changes(a: Pool, b: Pool) -> list[Change]:
    """Per step, of the events that both sides counted soundly, and at the same privilege."""
    (ours, units), (theirs, _) = _counts(a), _counts(b)
    return [
        _change(event, ours[event, privilege], theirs[event, privilege], units[event])
        for event, privilege in ours
        if (event, privilege) in theirs and any([*ours[event, privilege], *theirs[event, privilege]])
    ]


def operator_changes(a: Pool, b: Pool) -> list[Change]:
    """Seconds per step, the largest move first. An operator that a profiled side never called took none."""
    ours, theirs = _operator_seconds(a), _operator_seconds(b)
    if not (ours and theirs):
        return []
    least_s = _LEAST_OPERATOR_SHARE * max(sum(ours.values()), sum(theirs.values()))
    moves = {name: abs(theirs.get(name, 0) - ours.get(name, 0)) for name in ours | theirs}
    return [
        _change(name, [ours[name]] if name in ours else [], [theirs[name]] if name in theirs else [], "s")
        for name in sorted(moves, key=lambda name: -moves[name])
        if moves[name] >= least_s
    ]


def _change(name: str, a: Sequence[float], b: Sequence[float], unit: str) -> Change:
    ours, theirs = centre(a), centre(b)
    if all(value > 0 for value in (*a, *b)):
        return Change(name, ours, theirs, unit, estimate(a, b))
    return Change(name, ours, theirs, unit, Estimate(theirs / ours if ours and theirs is not None else None))


def _one_by_one(pool: Pool) -> list[Record]:
    """A record for each process, as the process is the unit of evidence."""
    return [
        replace(record, processes=(process,))
        for record in pool.measured
        for process in record.processes
        if not process.failure
    ]


def _phase_figures(pool: Pool) -> dict[str, list[float]]:
    figures = defaultdict(list)
    for record in _one_by_one(pool):
        metrics = metrics_of(record)
        values = {name: phase_seconds(record, name) for name in TTFB_PHASES}
        values |= {
            "TTFB": metrics.ttfb_s,
            "total" if pool.kind in ("command", "import") else "steady step": metrics.latency_s,
            "peak memory": metrics.peak_rss_bytes,
        }
        for name, value in values.items():
            if value is not None:
                figures[name].append(value)
    return figures


def _counts(pool: Pool) -> tuple[dict[tuple[str, str], list[float]], dict[str, str]]:
    values, units = defaultdict(list), {}
    is_whole = pool.kind in ("command", "import")
    for record in _one_by_one(pool):
        for event, total in totals(record, "total" if is_whole else "steady").items():
            value = total.value if is_whole else total.per_step
            if total.status == "counted" and value is not None and split_name(event).base != "duration_time":
                values[event, total.privilege].append(value)
                units[event] = total.unit
    return values, units


def _operator_seconds(pool: Pool) -> dict[str, float]:
    profiles = []
    for record in pool.measured:
        seconds: dict[str, float] = defaultdict(float)
        for row in operator_rows(record):
            seconds[row["operator"]] += row["seconds"]
        if seconds:
            profiles.append(seconds)
    names = dict.fromkeys(name for profile in profiles for name in profile)
    return {name: statistics.median(profile.get(name, 0) for profile in profiles) for name in names}
