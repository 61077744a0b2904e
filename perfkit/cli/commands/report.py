"""`perfkit report`."""

from typing import Annotated

import typer

from perfkit.cli.options import OUTPUT, Settings, group, takes

_OWN = group(
    "Reading",
    (
        "decimal",
        str,
        "--decimal",
        ".|,",
        "The decimal mark of perf's output, where the file does not show it.",
    ),
    ("baseline", str, "--baseline", "NAME", "For many runs: the machine or setting that ratios refer to."),
)


@takes(_OWN, OUTPUT)
def command(
    settings: Settings,
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH", show_default=False)] = None,
) -> None:
    """Render records, reports, folders of them, or perf stat's own output.

    With no PATH it shows the latest run, recovering one that was killed. A PATH of - is standard input.
    A log with TorchBench's or PyTorchObserver's lines is joined to the perf output beside it.

    Example: perfkit report performance.txt run.log

    Example: perfkit report reports/ --format markdown
    """
    from perfkit.cli.reporting import report

    report(paths or [], settings)
