"""`perfkit export`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import ExportSettings
from perfkit.tasks.result import Result


@takes(ExportSettings)
def command(
    settings: ExportSettings,
    observer: Observer,
    workload: Annotated[str, typer.Argument(metavar="WORKLOAD", show_default=False)],
) -> Result:
    """Save a model to a file, for `load` and `stat`.

    The modes give TorchScript (jit), a module optimised for the lite interpreter (mobile), an exported
    program (export) and an ahead-of-time package for this machine (aot).

    Example: perfkit export BERT_tiny --mode jit -o bert.pt
    """
    from perfkit.tasks.export import export

    return export(workload, settings, observer)
