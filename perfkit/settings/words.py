"""Settings that are given as one string of flags, such as a side of `ab`."""

import argparse
import shlex
from collections.abc import Sequence
from typing import Any, NoReturn

from perfkit.errors import PerfkitError, nearest
from perfkit.settings.kinds import Setting


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PerfkitError(f"{self.prog}: {message}.")


def values_in(text: str, rows: Sequence[Setting[Any]], source: str) -> dict[str, Any]:
    """`source` names the string in messages."""
    parser = _Parser(source, add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for row in rows:
        if row.typed_as is bool:
            parser.add_argument(*row.flags, dest=row.name, action="store_true")
        elif isinstance(row.typed_as, type):
            parser.add_argument(*row.flags, dest=row.name, type=row.typed_as)
        else:
            parser.add_argument(*row.flags, dest=row.name, action="append")
    try:
        values, unknown = parser.parse_known_args(shlex.split(text))
    except ValueError as error:
        raise PerfkitError(f"{source} {text} cannot be split: {error}. Check its quotes.") from None
    if unknown:
        hint = nearest(unknown[0], [flag for row in rows for flag in row.flags])
        raise PerfkitError(
            f"{source} cannot take {unknown[0]}.{hint} It takes the options of `perfkit stat` that say what "
            f"to measure and where, as in {source} '--python old/bin/python'."
        )
    return vars(values)
