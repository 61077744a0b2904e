"""`perfkit list`."""

from typing import Annotated

import typer

from perfkit.cli.options import CASE, FORMAT, MODEL, PROCESS, Settings, takes


@takes(CASE, MODEL, PROCESS, FORMAT)
def command(
    settings: Settings,
    operators: Annotated[
        str | None,
        typer.Option(
            "--operators", metavar="WORKLOAD", help="Run one step, and list the operators it needs."
        ),
    ] = None,
) -> None:
    """Show the models, and whether each can run here.

    Example: perfkit list

    Example: perfkit list --operators BERT_pytorch -t train
    """
    from perfkit.cli import listing

    if operators:
        listing.list_operators(operators, settings)
    else:
        listing.list_models(settings)
