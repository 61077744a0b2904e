"""`perfkit check`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import CheckSettings
from perfkit.tasks.result import Result


@takes(CheckSettings)
def command(
    settings: CheckSettings,
    observer: Observer,
    workload: Annotated[str, typer.Argument(metavar="WORKLOAD", show_default=False)],
) -> Result:
    """Check that a model computes the right numbers, layer by layer.

    Save a reference on a trusted machine, and check against it on the board. --against also takes
    another way to run here, such as cpu, eager, fp32, /usr/bin/python3 or threads=1,mode=jit, or a second
    saved model. A mismatch, NaN or Inf exits 1, and names the first layer that has it.

    Example: perfkit check BERT_tiny --save bert.ref

    Example: perfkit check BERT_tiny --against bert.ref
    """
    from perfkit.tasks.check import check

    return check(workload, settings, observer)
