"""`perfkit load`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import LoadSettings
from perfkit.tasks.result import Result


@takes(LoadSettings)
def command(
    settings: LoadSettings,
    observer: Observer,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", show_default=False)],
) -> Result:
    """Measure loading a saved model: the first load, and later ones.

    FILE holds TorchScript, a mobile module, an exported program, an ahead-of-time package, a state dict
    or safetensors.

    Example: perfkit load bert.pt --cold
    """
    from perfkit.tasks.load import load

    return load(files, settings, observer)
