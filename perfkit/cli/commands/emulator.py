"""`perfkit emulator`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.emulator import EmulatorSettings
from perfkit.tasks.result import Result


@takes(EmulatorSettings)
def command(
    settings: EmulatorSettings,
    observer: Observer,
    action: Annotated[str, typer.Argument(metavar="ACTION", show_default=False)] = "list",
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", show_default=False)] = None,
) -> Result:
    """Build, list, start, stop and remove the emulated machines.

    ACTION is list, build, start, stop, remove or shell. NAME is rv64gc, rv64gcv-128, rv64gcv-256,
    rv64gcv-1024 or aarch64. You need none of this to measure: --host qemu:NAME builds and starts a machine.

    Example: perfkit emulator start rv64gcv-256 --memory 8

    Example: perfkit emulator shell rv64gc --share . -- python3 my_test.py
    """
    from perfkit.tasks.emulator import emulator, shell

    if action == "shell":
        raise typer.Exit(shell(names or [], settings, observer))
    return emulator(action, names or [], settings, observer)
