"""`perfkit profile`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import ProfileSettings
from perfkit.tasks.result import Result


@takes(ProfileSettings)
def command(
    settings: ProfileSettings,
    observer: Observer,
    workload: Annotated[str, typer.Argument(metavar="WORKLOAD", show_default=False)],
) -> Result:
    """Say where a model's time goes, and what to fix first.

    Measures as `perfkit stat` does. Extra steps then give the operators with their counters, the native
    kernels that ran, and each heavy operator's place under this machine's roofline.

    Example: perfkit profile BERT_pytorch --trace bert.trace.json
    """
    from perfkit.tasks.profile import profile

    return profile(workload, settings, observer)
