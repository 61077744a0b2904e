"""`perfkit history`."""

import itertools
import re
from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import HistorySettings
from perfkit.tasks.result import Result

_LIMITS = re.compile(r"(?!--).*=.*|-?[\d.]+%?")


def respell(arguments: list[str]) -> list[str]:
    """`--gate` may stand alone, which the parser cannot express."""
    return [
        "--gate=0" if word == "--gate" and not _LIMITS.fullmatch(following) else word
        for word, following in itertools.pairwise([*arguments, ""])
    ]


@takes(HistorySettings)
def command(
    settings: HistorySettings,
    observer: Observer,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Records, reports or folders.", show_default=False)
    ],
) -> Result:
    """Follow a metric over revisions, and say where it changed.

    Measure each night with --revision. One process a revision is enough, as each case is judged by its own
    noise. One odd night is an outlier, and a change of machine, kernel or governor is named as that.

    Example: perfkit history nightly --out site

    Example: perfkit history nightly --metric instructions --gate instructions=1,peak-memory=10
    """
    from perfkit.inputs import load_records
    from perfkit.tasks.history import history

    return history(load_records(paths, warn=observer.notice), settings, paths)
