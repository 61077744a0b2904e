"""Whether a case's latest revision is worse, which is what a nightly job asks."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from perfkit.analysis.gates import GateReport
from perfkit.analysis.history.change_points import LEAST_VALUES
from perfkit.analysis.history.series import Point, Series
from perfkit.analysis.intervals import LEAST_PROCESSES
from perfkit.analysis.judgement import Judgement, Standard, judge

_RECENT = 5  # revisions for which a step fails the gate, before it counts as the usual level


@dataclass(frozen=True)
class Rise:
    since: str
    ratio: float  # infinite from zero

    def is_over(self, pct: float) -> bool:
        return self.ratio > 1 + pct / 100


def latest_rise(series: Series) -> Rise | None:
    """A recent step up that still holds, or a last value that is far above the level before it."""
    last, scale, track = series.points[-1], series.scale, track_of(series)
    if last.value is None or len(track) == 1:
        return None
    if not series.noise:
        judged = _last_two(series)
        return Rise(last.revision, _ratio(*judged.values)) if judged.verdict == "slower" else None
    steps = [step for step in series.steps if step.after[0].setup == last.setup]
    rises = [
        Rise(step.revision, _ratio(step.before[-1].level, min(last.level or 0, _if_odd(last))))
        for step in steps
        if step.verdict == "worse" and step.revision in {point.revision for point in track[-_RECENT:]}
    ]
    if earlier := (steps[-1].after if steps else track)[:-1]:
        level = statistics.median(point.value or 0 for point in earlier)
        distance = scale.of(last.value) - scale.of(level)
        if distance >= scale.least_step and series.noise.is_odd(distance, len(earlier)):
            rises.append(Rise(last.revision, _ratio(level, last.value)))
    real = (rise for rise in rises if rise.ratio > 1 and math.log(rise.ratio) >= scale.least_step)
    return max(real, key=lambda rise: rise.ratio, default=None)


def apply_gate(cases: Sequence[Series], revisions: Sequence[str], pct: float) -> GateReport:
    """A case that the last two revisions both lack has been retired."""
    failed, unjudged = [], []
    for series in cases:
        last, name = series.points[-1], f"{series.title}: {series.metric}"
        if last.revision != revisions[-1]:
            if last.revision == revisions[-2]:
                unjudged.append(f"{series.title} is missing from {revisions[-1]}.")
            continue
        rise, obstacle = _judged(series, pct)
        if obstacle:
            unjudged.append(f"{name} cannot be judged at {last.revision}, because {obstacle}.")
        elif rise and rise.is_over(pct):
            size = "from nothing" if rise.ratio == math.inf else f"by {rise.ratio - 1:,.1%}"
            failed.append(
                f"{name} rose {size} at {rise.since}" + (f", and the limit is {pct:g}%." if pct else ".")
            )
    return GateReport(failed, unjudged)


def _judged(series: Series, pct: float) -> tuple[Rise | None, str]:
    last = series.points[-1]
    if last.value is None:
        return None, last.evidence.problem if last.pool.measured else f"its run ended as {last.pool.status}"
    if len(track_of(series)) == 1:
        cause = series.changes[-1].cause if series.changes else ""
        return None, f"the setup changed ({cause})" if cause else "no earlier revision has a figure"
    if (rise := latest_rise(series)) or series.noise:
        return rise, ""
    judged = _last_two(series)
    is_decided = judged.verdict != "inconclusive" or judged.gate(pct or Standard.equivalence_pct) == "passed"
    return (
        None,
        ""
        if is_decided
        else f"it needs {LEAST_VALUES} revisions, or {LEAST_PROCESSES} or more processes of each",
    )


def _last_two(series: Series) -> Judgement:
    """For a history too short to show its noise: they are judged as `compare` would."""
    before, last = track_of(series)[-2:]
    return judge(before.pool, last.pool, series.metric, Standard())


def track_of(series: Series) -> list[Point]:
    """The revisions that have a figure, on the setup of the latest."""
    return [point for point in series.measured if point.setup == series.points[-1].setup]


def _if_odd(point: Point) -> float:
    """A last value far below its level may be the fix, which no second revision has confirmed yet."""
    return (point.value or 0) if point.is_outlier else math.inf


def _ratio(before: float | None, after: float | None) -> float:
    return (after or 0) / before if before else math.inf if after else 1
