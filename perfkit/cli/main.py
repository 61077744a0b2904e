"""The `perfkit` command. It answers `--version` and `--help` before anything slow is imported."""

import atexit
import gc
import os
import sys

from perfkit._version import VERSION
from perfkit.cli.index import top_help

_OBJECTS_PER_COLLECTION = 100_000


def main(argv: "list[str] | tuple[str, ...] | None" = None) -> int:
    """Runs one command line, which is the process's own by default, and returns its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments in (["--version"], ["--help"], ["-h"]):
        try:
            print(f"perfkit {VERSION}\n" if arguments == ["--version"] else top_help(), end="", flush=True)
        except OSError:  # a closed pipe or a full disk. Python would complain again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        return 0
    if argv is None:  # the process is ours, and most of its objects are modules that live to its end
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    _import_typer_without_boxes()
    from perfkit.cli.app import run

    return run(arguments)


def _import_typer_without_boxes() -> None:
    """Older typers import parsers for their boxed help and tracebacks, which perfkit does not use."""
    unused = {"typer.rich_utils", "rich.traceback"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]  # their imports then fail
    try:
        import typer  # noqa: F401
    finally:
        for name in unused:
            del sys.modules[name]
