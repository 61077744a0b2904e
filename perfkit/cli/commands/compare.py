"""perfkit compare"""

import math
from typing import Annotated

import typer

from perfkit.cli.options import FORMAT, Settings, group, takes
from perfkit.errors import PerfkitError

_VERDICT = group(
    "The verdict",
    ("equivalence", float, "--equivalence", "PCT", "An interval within ±PCT% is equivalent (default 2)."),
    ("fail_if_slower", float, "--fail-if-slower", "PCT", "Exit 1 if B is slower by over PCT%, or failed."),
)


@takes(_VERDICT, FORMAT)
def command(
    settings: Settings,
    a: Annotated[str, typer.Argument(metavar="A", help="Before: a record, a report or a folder.")],
    b: Annotated[str, typer.Argument(metavar="B", help="After: likewise.")],
) -> None:
    """Say whether B is faster than A, with a 95% interval, and what moved.

    The ratio is B's latency over A's. A verdict needs three processes a side, so measure with -r 3.

    Example: perfkit compare reports/before reports/after --fail-if-slower 5
    """
    from perfkit.analysis.comparison import compare
    from perfkit.cli.console import say, show
    from perfkit.inputs import load_records
    from perfkit.render.comparison import comparison_document

    limit_pct, equivalence_pct = settings["fail_if_slower"], settings["equivalence"]
    if limit_pct is not None and not (math.isfinite(limit_pct) and limit_pct >= 0):
        raise PerfkitError(f"--fail-if-slower must be a percentage of 0 or more, not {limit_pct:g}.")
    given = {} if equivalence_pct is None else {"equivalence_pct": equivalence_pct}
    comparison = compare(load_records([a], warn=say), load_records([b], warn=say), **given)
    show(comparison_document(comparison, a, b), settings)
    if limit_pct is None:
        return
    reasons = [
        f"{pair.title} was not measured in B."
        if pair.broke
        else f"{pair.title} is over {limit_pct:g}% slower."
        for pair in comparison.pairs
        if pair.broke or pair.slower_by_more_than(limit_pct)
    ]
    for reason in reasons:
        say(f"--fail-if-slower: {reason}")
    if reasons:
        raise typer.Exit(1)
    if unjudged := sum(pair.estimate.low is None for pair in comparison.pairs):
        say(f"--fail-if-slower could not judge {unjudged} of {len(comparison.pairs)}: it needs -r 3 a side.")
