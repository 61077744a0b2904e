"""`perfkit ab`."""

from typing import Annotated

import typer

from perfkit.cli.options import takes
from perfkit.cli.workload import workloads_in
from perfkit.measure.progress import Observer
from perfkit.settings.commands import AbSettings
from perfkit.tasks.result import Result


@takes(AbSettings)
def command(
    settings: AbSettings,
    observer: Observer,
    arguments: list[str],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD... | -- COMMAND", show_default=False)
    ] = None,
) -> Result:
    """Measure before and after a change, judge it, and check the answer.

    --a and --b hold the options of `perfkit stat` for each side, and the other options apply to both. The
    sides take turns until the verdict is settled. It exits 1 if B's outputs differ from A's. op:OPERATOR
    gives each shape of an operator.

    Example: perfkit ab BERT_tiny --a '--python old/bin/python' --b '--python new/bin/python'

    Example: perfkit ab op:matmul --b '--env OPENBLAS_CORETYPE=RISCV64_ZVL256B' --format markdown
    """
    from perfkit.tasks.ab.task import ab

    return ab(workloads_in(words or [], arguments), settings, observer)
