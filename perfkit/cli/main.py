"""The `perfkit` command: it finds the subcommand, and turns errors into exit statuses."""

import importlib
import importlib.util
import signal
import sys
from typing import Annotated

import typer

from perfkit._version import VERSION
from perfkit.cli.console import say
from perfkit.errors import PerfkitError

COMMANDS = (
    "stat",
    "profile",
    "report",
    "compare",
    "sweep",
    "ops",
    "check",
    "load",
    "export",
    "doctor",
    "list",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"perfkit {VERSION}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure PyTorch models under Linux perf, and say where the time goes.

    Example: perfkit stat BERT_pytorch -d cpu
    """


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # plain help fits 80 columns, and loads far less on a board
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_top)
    for name in arguments[:1] if arguments[:1] and arguments[0] in COMMANDS else COMMANDS:
        if importlib.util.find_spec(f"perfkit.cli.commands.{name}"):  # TEMPORARY
            app.command(name)(importlib.import_module(f"perfkit.cli.commands.{name}").command)
    return app


def _respelled(arguments: list[str]) -> list[str]:
    """A command whose flags the parser cannot express may rewrite them first."""
    if not arguments or arguments[0] not in COMMANDS:
        return arguments
    module = importlib.import_module(f"perfkit.cli.commands.{arguments[0]}")
    return [arguments[0], *getattr(module, "respell", list)(arguments[1:])]


def main() -> None:
    signal.signal(signal.SIGHUP, lambda *_: None)  # a dropped terminal must not cost the report
    try:
        arguments = _respelled(sys.argv[1:])
        build_app(arguments)(arguments, prog_name="perfkit")
    except PerfkitError as error:
        say(f"perfkit: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
