"""`perfkit compare`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import CompareSettings
from perfkit.tasks.result import Result


@takes(CompareSettings)
def command(
    settings: CompareSettings,
    observer: Observer,
    a: Annotated[str, typer.Argument(metavar="A", help="Before: a record, a report or a folder.")],
    b: Annotated[str, typer.Argument(metavar="B", help="After: likewise.")],
) -> Result:
    """Say whether B is better than A, in time, counts or memory, and what moved.

    The ratio is B's figure over A's. A verdict on time needs three processes a side, so measure with -r 3.
    One on instructions, page faults or peak memory needs only one.

    Example: perfkit compare reports/before reports/after --fail-if-slower 5

    Example: perfkit compare before after --metric instructions --gate instructions=2,peak-memory=10
    """
    from perfkit.inputs import load_records
    from perfkit.tasks.compare import compare

    before, after = (load_records([path], warn=observer.notice) for path in (a, b))
    return compare(before, after, settings, (a, b))
