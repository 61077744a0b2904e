"""The `perfkit` command. It answers `--version` and `--help` before anything slow is imported."""

import os
import sys

from perfkit._version import VERSION
from perfkit.cli.index import top_help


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
    from perfkit.cli.app import run

    return run(arguments)
