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
    """Say whether B is faster than A, with a 95% interval, and what moved.

    The ratio is B's latency over A's. A verdict needs three processes a side, so measure with -r 3.

    Example: perfkit compare reports/before reports/after --fail-if-slower 5
    """
    from perfkit.inputs import load_records
    from perfkit.tasks.compare import compare

    before, after = (load_records([path], warn=observer.notice) for path in (a, b))
    return compare(before, after, settings, (a, b))
