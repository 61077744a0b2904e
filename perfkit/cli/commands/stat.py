"""`perfkit stat`."""

from typing import Annotated

import typer

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, Settings, group, takes

_OWN = group(
    "Measuring",
    ("no_operators", bool, "--no-operators", None, "Skip the extra step that times each operator."),
    (
        "metrics",
        str,
        "--metrics",
        "LIST",
        "Accepted so that TorchBench's line works. All are always measured.",
    ),
)


@takes(CASE, MODEL, PROCESS, METHOD, _OWN, OUTPUT, ELSEWHERE)
def command(
    settings: Settings,
    context: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD | -- COMMAND", show_default=False)
    ] = None,
) -> None:
    """Measure a model or any command, and write its record and report.

    WORKLOAD is a name from `perfkit list`, torchvision:NAME, timm:NAME, hf:ID, torchbench:NAME,
    op:TEST_NAME, your own model.py, or a saved .pt or .pt2 file.

    Example: perfkit stat BERT_pytorch -d cpu

    Example: perfkit stat -r 3 -- python3 run.py
    """
    from perfkit.cli.running import carry_out, conclude, out_folder
    from perfkit.errors import PerfkitError
    from perfkit.measure.stat_plan import stat_plan

    # The parser drops the `--`, and only that tells a command from a workload.
    after_dashes = context.obj[context.obj.index("--") + 1 :] if "--" in context.obj else None
    if after_dashes is not None and (words or []) == after_dashes:
        workload: str | list[str] = after_dashes
    elif words and len(words) == 1:
        workload = words[0]
    else:
        raise PerfkitError(
            "Name one workload, as in `perfkit stat BERT_tiny`, or put a command after two dashes, as in "
            "`perfkit stat -- python3 run.py`. For several workloads there is `perfkit sweep`."
        )
    conclude(carry_out(stat_plan(workload, settings, out_folder(settings)), settings), settings)
