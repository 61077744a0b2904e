"""Limits on how much worse B may be, for CI."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from perfkit.analysis.comparison import Comparison, Pair
from perfkit.analysis.evidence import metric_named
from perfkit.analysis.intervals import LEAST_PROCESSES
from perfkit.analysis.judgement import Judgement
from perfkit.analysis.traits import label
from perfkit.analysis.units import percent
from perfkit.errors import PerfkitError
from perfkit.worker.names import parse_workload


@dataclass(frozen=True)
class Gate:
    metric: str
    pct: float


@dataclass(frozen=True)
class GateReport:
    """A sentence for each case and gate that did not pass."""

    failed: Sequence[str] = ()
    unjudged: Sequence[str] = ()


def parse_gates(texts: Iterable[str]) -> list[Gate]:
    gates = []
    for text in texts:
        # A raw event holds commas and equals signs of its own, between slashes.
        for part in _split_outside_slashes(text):
            metric, _, number = part.strip().rpartition("=")
            try:
                pct = float(number.strip().removesuffix("%"))
            except ValueError:
                pct = math.nan
            if not metric or not 0 <= pct < math.inf:
                raise PerfkitError(
                    f"--gate {text} must give each metric a percentage of 0 or more, as in "
                    "--gate instructions=2,peak-memory=10."
                )
            gates.append(Gate(metric.strip(), pct))
    return gates


def apply_gates(comparison: Comparison, gates: Sequence[Gate]) -> GateReport:
    if not gates:
        return GateReport()
    pools = [pool for pair in comparison.pairs for pool in (pair.a, pair.b)]
    failed, unjudged = (
        [],
        [f"{label(pool.asked, _naming(pool.asked))} is missing from B." for pool in comparison.only_a],
    )
    for pair in comparison.pairs:
        if _is_another_case(pair):
            unjudged.append(
                f"{pair.a.asked['workload']} is missing from B, which has {pair.b.asked['workload']}."
            )
            continue
        if pair.broke:
            unjudged.append(
                f"{pair.title} was not measured in B: its latest run {pair.b.records[-1].status}."
            )
            continue
        for gate in gates:
            judged = pair.judged(metric_named(gate.metric, pools))
            if (result := judged.gate(gate.pct)) == "failed":
                failed.append(_failure(pair, judged, gate))
            elif result == "unjudged":
                unjudged.append(
                    f"{pair.title}: {judged.metric} cannot be judged, because {_reason(judged, gate)}."
                )
    return GateReport(failed, unjudged)


def _split_outside_slashes(text: str) -> list[str]:
    parts: list[str] = []
    for piece in text.split(","):
        if parts and parts[-1].count("/") % 2:
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return parts


def _is_another_case(pair: Pair) -> bool:
    """One case a side always pairs. Two files may be versions of one thing, but two names are not."""
    named = all(
        pool.kind == "operator" or (pool.kind == "model" and not parse_workload(pool.asked["workload"]).path)
        for pool in (pair.a, pair.b)
    )
    return named and pair.a.asked["workload"] != pair.b.asked["workload"]


def _naming(asked: dict[str, str]) -> list[str]:
    return [name for name in ("workload", "test", "batch_size", "threads") if name in asked]


def _failure(pair: Pair, judged: Judgement, gate: Gate) -> str:
    ratio = judged.estimate.ratio
    size = "from next to nothing" if ratio is None or judged.near_zero else f"by {ratio - 1:,.1%}"
    return f"{pair.title}: {judged.metric} rose {size}, and the limit is {gate.pct:g}%."


def _reason(judged: Judgement, gate: Gate) -> str:
    if judged.obstacle:
        return judged.obstacle
    if judged.near_zero:
        return "its figures are too small to tell apart"
    if judged.estimate.low is None:
        return f"it needs at least {LEAST_PROCESSES} processes a side (-r {LEAST_PROCESSES})"
    if judged.floor is not None:
        advice = "use --threads 1" if judged.spinning else f"measure with -r {LEAST_PROCESSES}"
        return f"its floor of noise, {percent(judged.floor)}, could hide {gate.pct:g}%; {advice}"
    return f"its interval is too wide to rule out {gate.pct:g}%; measure more processes"
