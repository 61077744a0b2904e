"""perfkit sweep"""

import dataclasses
from typing import Annotated

import typer

from perfkit.cli.elsewhere import ELSEWHERE, SLURM
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, Option, Settings, group, takes

_AXIS_HELP = {
    "cpus": "Pin the workload to these CPUs, such as 0-3. Repeat it for an axis.",
    "input_shape": "Such as 1,3,224,224; join several inputs with +. Repeat it for an axis.",
    "env": "Set a variable for the workload. KEY=a,b, or a repeated KEY, is an axis.",
}
_SWEEP = group(
    "The sweep",
    ("dry_run", bool, "--dry-run", None, "Show the cases, and which are finished. Run nothing."),
    ("retry_failed", bool, "--retry-failed", None, "Redo the cases that failed or were skipped."),
    ("baseline", str, "--baseline", "COLUMN", "The column that ratios refer to, such as threads=1."),
    ("no_operators", bool, "--no-operators", None, "Leave out the pass that times operators."),
)


def _as_axis(option: Option) -> Option:
    if option.name in _AXIS_HELP:
        return dataclasses.replace(option, type=list[str], help=_AXIS_HELP[option.name])
    if option.type in (int, str):
        return dataclasses.replace(option, type=list[str], metavar=f"{option.metavar},...")
    return option


@takes(_SWEEP, tuple(map(_as_axis, CASE + MODEL + PROCESS)), METHOD, OUTPUT, ELSEWHERE, SLURM)
def command(
    settings: Settings,
    workloads: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="WORKLOAD... | PLAN.toml",
            help="Models, op:TEST_NAME or load:FILE; or one plan, which options override.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Measure every combination of workloads and settings, and draw the table.

    Give a setting several values with commas. A failure is recorded and the sweep goes on. The same
    command with the same --out resumes.

    Example: perfkit sweep resnet50 mobilenet_v2 --bs 1,2,4 --threads 1,2 -t eval,train
    """
    from perfkit.analysis.performance_table import check_baseline, planned_tables
    from perfkit.cli.console import say, show
    from perfkit.cli.running import carry_out, conclude
    from perfkit.errors import PerfkitError
    from perfkit.measure.sweeps.plan import make_sweep
    from perfkit.measure.sweeps.preview import Planned, preview
    from perfkit.render.overview import overview
    from perfkit.render.sweep_plan import Step, sweep_plan

    sweep = make_sweep(workloads or [], settings | {"operators": False if settings["no_operators"] else None})
    plan = sweep.plan
    settings = settings | {"out": plan.out}
    elsewhere = settings["host"] or settings["slurm"]
    if sweep.baseline and not elsewhere:
        check_baseline(sweep.baseline, planned_tables(plan.cases))
    if settings["dry_run"]:
        if elsewhere:
            planned = [Planned(case, "to send", plan.method.repeat) for case in plan.cases]
        else:
            planned = preview(plan)
        show(sweep_plan([Step(**vars(item)) for item in planned], plan.out), settings)
        return
    results = carry_out(plan, settings)
    if any(record.status in ("failed", "skipped") for record in results.records):
        say("Some cases were not measured. Once the cause is mended, add --retry-failed.")
    try:
        document = overview(results.records, sweep.baseline) if results.records else None
    except PerfkitError as error:  # the names of other machines are known only now
        say(f"{error} The table takes its default baseline instead.")
        document = overview(results.records)
    conclude(results, settings, document)
