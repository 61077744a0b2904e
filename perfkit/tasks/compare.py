"""`compare`: verdicts on stored results, and the gates for CI."""

from collections.abc import Sequence

from perfkit.analysis import comparison
from perfkit.analysis.comparison import Comparison
from perfkit.analysis.evidence import TIME
from perfkit.analysis.gates import apply_gates, parse_gates
from perfkit.analysis.judgement import Standard
from perfkit.record.run import Record
from perfkit.record.scrub import local_identity
from perfkit.remote.routes import routes_near
from perfkit.render.comparison import comparison_document
from perfkit.render.formats import TERMINAL, format_named
from perfkit.render.measure_again import Unpublished
from perfkit.settings.commands import CompareSettings, VerdictSettings
from perfkit.tasks.result import Result, Status


def compare(
    a: Sequence[Record], b: Sequence[Record], settings: CompareSettings, paths: tuple[str, str] | None = None
) -> Result:
    compared = comparison.compare(
        a, b, equivalence_pct=equivalence_of(settings), metric=settings.metric or TIME
    )
    status, warnings = status_of(compared, settings)
    is_for_here = format_named(settings.format) == TERMINAL
    user = min(local_identity().users, default="") if is_for_here else ""
    document = comparison_document(compared, *paths or (), here=Unpublished(routes_near(paths or ()), user))
    return Result(document, status, warnings=warnings)


def equivalence_of(settings: VerdictSettings) -> float:
    return Standard.equivalence_pct if settings.equivalence is None else settings.equivalence


def status_of(compared: Comparison, settings: VerdictSettings) -> tuple[Status, list[str]]:
    """With the reasons. A gate that is known to fail outranks one that cannot be judged."""
    gates = apply_gates(compared, parse_gates(settings.gate))
    failed, warnings = (
        [f"--gate: {reason}" for reason in gates.failed],
        [f"--gate: {r}" for r in gates.unjudged],
    )
    if (limit_pct := settings.fail_if_slower) is not None:
        times = [(pair, pair.judged(TIME)) for pair in compared.pairs]
        slower = [
            f"--fail-if-slower: {pair.title} "
            + ("was not measured in B." if pair.broke else f"is over {limit_pct:g}% slower.")
            for pair, time in times
            if pair.broke or time.worse_by_more_than(limit_pct)
        ]
        failed += slower
        if not slower and (unjudged := sum(time.estimate.low is None for _, time in times)):
            warnings.append(
                f"--fail-if-slower could not judge {unjudged} of {len(times)}: it needs -r 3 a side."
            )
    status = Status.FAILED if failed else Status.BAD_INPUT if gates.unjudged else Status.OK
    return status, [*failed, *warnings]
