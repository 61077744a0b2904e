"""`perfkit profile`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.cli.workload import workload_in
from perfkit.measure.progress import Observer
from perfkit.settings.commands import ProfileSettings
from perfkit.tasks.result import Result


@takes(ProfileSettings)
def command(
    settings: ProfileSettings,
    observer: Observer,
    arguments: list[str],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD | -- COMMAND", show_default=False)
    ] = None,
) -> Result:
    """Say where a model's time goes, and what to fix first.

    Measures as `perfkit stat` does. Extra steps then give the operators with their counters, the native
    kernels that ran, and each heavy operator's place under this machine's roofline. Any other program gets
    its kernels, how much of each is vector code, and its hottest loops.

    Example: perfkit profile -- llama-bench -m model.gguf

    Example: perfkit profile BERT_pytorch --trace bert.trace.json
    """
    from perfkit.tasks.profile import profile

    return profile(workload_in(words or [], arguments), settings, observer)
