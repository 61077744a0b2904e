"""Verdicts on the counts of `doctor`'s known loops."""

from dataclasses import dataclass

from perfkit.analysis.units import figure, scaled
from perfkit.record.doctor import KnownLoops, LoopCount
from perfkit.record.events import split_name
from perfkit.record.extras import KNOWN_LOOPS
from perfkit.record.run import Record

# The least and the most of counted over expected. A core takes up to two branches a cycle, or several
# cycles over one. A TLB may fill eight neighbours at once, and a miss may be counted at each level.
_BOUNDS = {"instructions": (0.98, 1.02), "page-faults": (0.95, 1.05), "cycles": (0.4, 12)}
_TLB_BOUNDS = (0.1, 5)
_CLOCK_BOUNDS_HZ = (1e6, 10e9)


@dataclass(frozen=True)
class LoopCheck:
    event: str
    holds: bool
    evidence: str


def loop_checks(record: Record) -> dict[str, LoopCheck]:
    found = KNOWN_LOOPS.of(record) or KnownLoops()
    return {loop.event: _check(loop) for loop in found.loops if loop.expected > 0}


def _check(loop: LoopCount) -> LoopCheck:
    base = split_name(loop.event).base
    least, most = _BOUNDS.get(base, _TLB_BOUNDS)
    holds = least <= loop.counted / loop.expected <= most
    if base == "cycles":
        evidence = f"{figure(loop.counted / loop.expected)} a turn of a tight loop"
        if loop.cpu_s > 0:
            holds = holds and _CLOCK_BOUNDS_HZ[0] <= loop.counted / loop.cpu_s <= _CLOCK_BOUNDS_HZ[1]
            evidence += f", at {scaled(loop.counted / loop.cpu_s, 'Hz')}"
    elif base == "instructions":
        evidence = f"{loop.counted:,} for a loop of {loop.expected:,}"
    else:
        evidence = f"{loop.counted:,} for {loop.expected:,} fresh pages"
    return LoopCheck(loop.event, holds, evidence)
