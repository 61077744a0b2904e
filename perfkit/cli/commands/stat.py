"""`perfkit stat`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.cli.workload import workload_in
from perfkit.measure.progress import Observer
from perfkit.settings.commands import StatSettings
from perfkit.tasks.result import Result


@takes(StatSettings)
def command(
    settings: StatSettings,
    observer: Observer,
    arguments: list[str],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD | -- COMMAND", show_default=False)
    ] = None,
) -> Result:
    """Measure a model or any command, and write its record and report.

    WORKLOAD is a name from `perfkit list`, torchvision:NAME, timm:NAME, hf:ID, torchbench:NAME,
    op:TEST_NAME, your own model.py, or a saved .pt or .pt2 file.

    Example: perfkit stat BERT_pytorch -d cpu

    Example: perfkit stat -r 3 -- python3 run.py
    """
    from perfkit.tasks.stat import stat

    return stat(workload_in(words or [], arguments), settings, observer)
