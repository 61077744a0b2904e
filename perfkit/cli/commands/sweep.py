"""`perfkit sweep`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.cli.workload import swept_in
from perfkit.measure.progress import Observer
from perfkit.settings.commands import SweepSettings
from perfkit.tasks.result import Result


@takes(SweepSettings)
def command(
    settings: SweepSettings,
    observer: Observer,
    arguments: list[str],
    axes: dict[str, list[str] | bool],
    workloads: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="WORKLOAD... | PLAN.toml | -- COMMAND",
            help="Models, op:TEST_NAME or load:FILE; or one plan, which options override.",
            show_default=False,
        ),
    ] = None,
) -> Result:
    """Measure every combination of workloads and settings, and draw the table.

    Give a setting several values with commas. A failure is recorded and the sweep goes on. The same
    command with the same --out resumes.

    Example: perfkit sweep resnet50 mobilenet_v2 --bs 1,2,4 --threads 1,2 -t eval,train

    Example: perfkit sweep --threads 1,2,4 -- python3 run.py
    """
    from perfkit.measure.sweeps.axes import axis_from_options
    from perfkit.tasks.sweep import sweep

    values = {name: axis_from_options(name, words) for name, words in axes.items()}
    return sweep(swept_in(workloads or [], arguments), values, settings, observer)
