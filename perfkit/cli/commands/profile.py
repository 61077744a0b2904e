"""`perfkit profile`."""

from typing import Annotated

import typer

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, Settings, group, takes
from perfkit.cli.paths import writable
from perfkit.errors import PerfkitError

_OWN = group("Output", ("trace", str, "--trace", "FILE", "Save torch's timeline as JSON, for Perfetto."))


@takes(CASE, MODEL, PROCESS, METHOD, OUTPUT, _OWN, ELSEWHERE)
def command(
    settings: Settings, workload: Annotated[str, typer.Argument(metavar="WORKLOAD", show_default=False)]
) -> None:
    """Say where a model's time goes, and what to fix first.

    Measures as `perfkit stat` does. Extra steps then give the operators with their counters, the native
    kernels that ran, and each heavy operator's place under this machine's roofline.

    Example: perfkit profile BERT_pytorch --trace bert.trace.json
    """
    import dataclasses

    from perfkit.cli.console import say
    from perfkit.cli.running import carry_out, conclude, out_folder
    from perfkit.measure.stat_plan import stat_plan
    from perfkit.record.extras import OPERATORS

    plan = stat_plan(workload, settings, out_folder(settings))
    if plan.cases[0].kind == "command":
        raise PerfkitError(
            "`perfkit profile` needs steps to repeat, which a command does not have. Put the work in a "
            "model.py with build(config), or count the command with `perfkit stat -- COMMAND`."
        )
    trace = None if settings["trace"] is None else writable(settings["trace"], [workload], new_folders=True)
    passes = {
        # Sampling comes first, while the process is still as the steady steps left it.
        "kernels": {},
        "operators": {"detail": True, **({"trace": trace} if trace else {})},
        "roofline": {},
    }
    kept = {name: options for name, options in plan.method.extras.items() if name not in passes}
    method = dataclasses.replace(plan.method, extras=kept | passes)
    results = carry_out(dataclasses.replace(plan, method=method, outputs=(trace,) if trace else ()), settings)
    for record in results.records if trace else ():
        operators = OPERATORS.of(record)
        if operators and not operators.trace_problem:
            say(f"Trace: {settings['trace']}")
        else:
            say(f"No trace was saved: {operators.trace_problem if operators else 'torch recorded no step'}.")
    conclude(results, settings)
