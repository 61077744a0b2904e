"""`perfkit bisect`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.cli.workload import workload_in
from perfkit.measure.progress import Observer
from perfkit.settings.commands import BisectSettings
from perfkit.tasks.result import Result


@takes(BisectSettings)
def command(
    settings: BisectSettings,
    observer: Observer,
    arguments: list[str],
    axes: dict[str, list[str] | bool],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD | -- COMMAND", show_default=False)
    ] = None,
) -> Result:
    """Find the first value of a setting that is slower, wrong or crashes.

    Give one setting several values with commas, from good to bad. A value that cannot run is skipped, and
    the same command resumes after a kill. It exits 1 if the ends do not differ, and 2 if the evidence is not
    enough.

    Example: perfkit bisect BERT_tiny --python jan/bin/python,feb/bin/python,mar/bin/python

    Example: perfkit bisect model.py --env LD_LIBRARY_PATH=blas1,blas2,blas3 --metric instructions
    """
    from perfkit.measure.sweeps.axes import axis_from_options
    from perfkit.tasks.bisect import bisect

    values = {name: axis_from_options(name, given) for name, given in axes.items()}
    return bisect(workload_in(words or [], arguments), values, settings, observer)
