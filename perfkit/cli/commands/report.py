"""`perfkit report`."""

import os
import select
import stat
import sys
from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import ReportSettings
from perfkit.tasks.result import Result


@takes(ReportSettings)
def command(
    settings: ReportSettings,
    observer: Observer,
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH", show_default=False)] = None,
) -> Result:
    """Render records, reports, folders of them, or perf stat's own output.

    With no PATH it shows the latest run, recovering one that was killed. A PATH of - is standard input.
    A log with TorchBench's or PyTorchObserver's lines is joined to the perf output beside it.

    Example: perfkit report performance.txt run.log

    Example: perfkit report reports/ --format markdown
    """
    from perfkit.tasks.report import report

    return report(paths or (["-"] if _has_piped_input() else []), settings, observer)


def _has_piped_input() -> bool:
    """Under ssh or a job runner, standard input is often an idle pipe that nobody will write to."""
    if sys.stdin is None:
        return False
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
        return False
    return bool(select.select([sys.stdin], [], [], 1)[0] and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]
