"""Pairing the cases of two sides, and the verdict on each pair."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfkit.analysis.differences import differences
from perfkit.analysis.fingerprint import outputs_differ
from perfkit.analysis.intervals import Estimate, Verdict, centre, estimate
from perfkit.analysis.pools import Pool, newest, pools_of
from perfkit.analysis.traits import CODE, DIGEST, TORCH_BUILD, UNTIMED, label, varying
from perfkit.errors import PerfkitError
from perfkit.record.run import Record

_PAIRED_BY = ("workload", "kind", "test", "batch_size")
_Key = tuple[str | None, ...]


@dataclass(frozen=True)
class Pair:
    a: Pool
    b: Pool
    title: str
    estimate: Estimate
    verdict: Verdict

    @functools.cached_property
    def output_difference(self) -> str | None:
        return outputs_differ(self.a.record, self.b.record)

    @property
    def broke(self) -> bool:
        """A was measured, and B's latest run failed or could not be made."""
        return bool(self.a.measured) and self.b.records[-1].status in ("failed", "skipped")

    def slower_by_more_than(self, pct: float) -> bool:
        low, ratio = self.estimate.low, self.estimate.ratio
        return low is not None and ratio is not None and low > 1 and ratio > 1 + pct / 100


@dataclass(frozen=True)
class Comparison:
    pairs: tuple[Pair, ...]
    only_a: tuple[Pool, ...]
    only_b: tuple[Pool, ...]
    replaced: tuple[Pool, ...]  # by a later run of the same side, with another workload or torch build
    shared_runs: int  # that both sides held
    equivalence_pct: float


def compare(a: Sequence[Record], b: Sequence[Record], *, equivalence_pct: float = 2.0) -> Comparison:
    if not (math.isfinite(equivalence_pct) and 0 <= equivalence_pct < 100):
        raise PerfkitError(
            f"--equivalence must be a percentage from 0 to under 100, not {equivalence_pct:g}."
        )
    shared = {record.run for record in a} & {record.run for record in b}
    a_pools, a_replaced = _side("A", a, shared)
    b_pools, b_replaced = _side("B", b, shared)
    matched = _match(a_pools, b_pools)
    if not matched:
        raise PerfkitError(
            f"No case of A ({_some(a_pools)}) has the workload, test and batch size of one of B "
            f"({_some(b_pools)}). To compare unlike cases, give one record a side."
        )
    pairs = []
    for (ours, theirs), title in zip(matched, _titles(matched), strict=True):
        found = estimate(ours.latencies_s, theirs.latencies_s)
        pairs.append(Pair(ours, theirs, title, found, found.verdict(equivalence_pct)))
    used = {id(pool) for couple in matched for pool in couple}
    return Comparison(
        tuple(pairs),
        only_a=tuple(pool for pool in a_pools if id(pool) not in used),
        only_b=tuple(pool for pool in b_pools if id(pool) not in used),
        replaced=(*a_replaced, *b_replaced),
        shared_runs=len(shared),
        equivalence_pct=equivalence_pct,
    )


def comparison_rows(
    a: list[Record], b: list[Record], *, equivalence_pct: float = 2.0
) -> list[dict[str, Any]]:
    """One row for each pair of cases. The columns that name a case are A's."""
    return [row_of(pair) for pair in compare(a, b, equivalence_pct=equivalence_pct).pairs]


def row_of(pair: Pair) -> dict[str, Any]:
    case = pair.a.record.case
    row = {
        "case": pair.title,
        "workload": case.workload,
        "test": case.test,
        "batch_size": case.batch_size,
        "ratio": pair.estimate.ratio,
        "low": pair.estimate.low,
        "high": pair.estimate.high,
        "verdict": pair.verdict,
    }
    for side, pool in (("a", pair.a), ("b", pair.b)):
        row |= {
            f"latency_{side}_s": centre(pool.latencies_s),
            f"processes_{side}": len(pool.latencies_s),
            f"status_{side}": pool.status,
            f"host_{side}": pool.record.machine.host,
            f"doubts_{side}": ", ".join(pool.doubts),
        }
    differs = "; ".join(f"{what}: {a} -> {b}" for what, a, b in differences(pair.a, pair.b))
    return row | {"differences": differs, "outputs_differ": pair.output_difference}


def _side(name: str, records: Sequence[Record], shared: set[str]) -> tuple[list[Pool], list[Pool]]:
    """`compare old.json reports` means old.json against the rest of reports."""
    own = [record for record in records if record.run not in shared] or records
    pools = [pool for pool in pools_of(own) if pool.kind not in UNTIMED]
    if not pools:
        raise PerfkitError(f"{name} holds no timed run. Give what `perfkit stat` or `perfkit sweep` wrote.")
    return newest(pools, [DIGEST, TORCH_BUILD, CODE])


def _match(a: Sequence[Pool], b: Sequence[Pool]) -> list[tuple[Pool, Pool]]:
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    groups: dict[_Key, tuple[list[Pool], list[Pool]]] = defaultdict(lambda: ([], []))
    for side, pools in enumerate((a, b)):
        for pool in pools:
            groups[_values(pool, _PAIRED_BY)][side].append(pool)
    # A run that died before it was built does not know the batch that its workload would have chosen.
    for key, (ours, theirs) in groups.items():
        if not ours and not any(pool.measured for pool in theirs):
            alone = [group for other, group in groups.items() if other[:-1] == key[:-1] and not group[1]]
            if len(alone) == 1:
                alone[0][1].extend(theirs)
    return [couple for ours, theirs in groups.values() for couple in _match_settings(ours, theirs)]


def _match_settings(a: Sequence[Pool], b: Sequence[Pool]) -> list[tuple[Pool, Pool]]:
    """Where a side has a case at several settings, like pairs with like, as far as both sides have it."""
    names = {*varying([pool.traits for pool in a]), *varying([pool.traits for pool in b])}
    common = [
        name
        for name in names
        if {pool.traits.get(name) for pool in a} & {pool.traits.get(name) for pool in b}
    ]
    alike = defaultdict(list)
    for pool in b:
        alike[_values(pool, common)].append(pool)
    return [(ours, theirs) for ours in a for theirs in alike[_values(ours, common)]]


def _titles(matched: Sequence[tuple[Pool, Pool]]) -> list[str]:
    """Each names the workload, and what tells its pair from the others."""
    by_kind = defaultdict(list)
    for couple in matched:
        by_kind[couple[0].kind].append(couple)
    names = {kind: _telling(couples) for kind, couples in by_kind.items()}
    return [", ".join(_either(a, b, name) for name in names[a.kind]) for a, b in matched]


def _telling(couples: Sequence[tuple[Pool, Pool]]) -> list[str]:
    asked = [name for side in (0, 1) for name in varying([couple[side].asked for couple in couples])]
    found = [name for side in (0, 1) for name in varying([couple[side].found for couple in couples])]
    names = list(dict.fromkeys(["workload", *asked]))

    def distinct(by: Sequence[str]) -> int:
        return len({(_values(a, by), _values(b, by)) for a, b in couples})

    for name in found:
        if distinct([*names, name]) > distinct(names):
            names.append(name)
    return names


def _either(a: Pool, b: Pool, name: str) -> str:
    return " vs ".join(dict.fromkeys(label(pool.traits, [name]) for pool in (a, b)))


def _values(pool: Pool, names: Sequence[str]) -> _Key:
    return tuple(map(pool.traits.get, names))


def _some(pools: Sequence[Pool]) -> str:
    names = list(dict.fromkeys(label(pool.asked, ["workload", "test", "batch_size"]) for pool in pools))
    return "; ".join([*names[:3], *(["…"] if names[3:] else [])])
