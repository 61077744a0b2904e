"""`compare`: verdicts on stored results."""

from collections.abc import Sequence

from perfkit.analysis import comparison
from perfkit.record.run import Record
from perfkit.render.comparison import comparison_document
from perfkit.settings.commands import CompareSettings
from perfkit.tasks.result import Result, Status


def compare(
    a: Sequence[Record], b: Sequence[Record], settings: CompareSettings, names: tuple[str, str] = ("A", "B")
) -> Result:
    given = {} if settings.equivalence is None else {"equivalence_pct": settings.equivalence}
    compared = comparison.compare(a, b, **given)
    document, limit_pct = comparison_document(compared, *names), settings.fail_if_slower
    if limit_pct is None:
        return Result(document)
    reasons = [
        f"--fail-if-slower: {pair.title} "
        + ("was not measured in B." if pair.broke else f"is over {limit_pct:g}% slower.")
        for pair in compared.pairs
        if pair.broke or pair.slower_by_more_than(limit_pct)
    ]
    if reasons:
        return Result(document, Status.FAILED, warnings=reasons)
    unjudged = sum(pair.estimate.low is None for pair in compared.pairs)
    warning = f"--fail-if-slower could not judge {unjudged} of {len(compared.pairs)}: it needs -r 3 a side."
    return Result(document, warnings=[warning] if unjudged else [])
