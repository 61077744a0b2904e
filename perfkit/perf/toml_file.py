"""Reading a TOML file that a user wrote."""

import contextlib
import io
import re
import tomllib
from pathlib import Path
from typing import Any

from perfkit._vendor.perf_stat_parser import ParseError, decode_text
from perfkit.errors import PerfkitError
from perfkit.record.codec import MOST_LEVELS, TOO_DEEP, is_too_deep

_MOST_BYTES = 4 << 20
# tomllib's time grows with the square of a dotted key's length, so such a key is not given to it.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = rf"(?m)(?:^[ \t]*+\[{{0,2}}|[{{,])(?:{_KEY_PART}\.){{{MOST_LEVELS}}}"


def read_toml(path: Path) -> dict[str, Any]:
    """Raises OSError if it cannot be read, and ValueError if it is not TOML."""
    with open(path, "rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise PerfkitError(f"{path} is too large: the limit is {_MOST_BYTES >> 20} MiB. Split it.")
    try:
        text = io.StringIO(decode_text(data), newline=None).read()  # with any line ends
    except ParseError as error:
        raise PerfkitError(f"{path}: {error}") from None
    with contextlib.suppress(RecursionError):
        if not re.search(_LONG_KEY, text) and not is_too_deep(table := tomllib.loads(text)):
            return table
    raise PerfkitError(f"{path} cannot be read, as {TOO_DEEP}. Check its brackets and dotted keys.")
