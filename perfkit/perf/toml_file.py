"""Reading a TOML file that a user wrote."""

import io
import tomllib
from pathlib import Path
from typing import Any

from perfkit._vendor.perf_stat_parser import ParseError, decode_text
from perfkit.errors import PerfkitError


def read_toml(path: Path) -> dict[str, Any]:
    """Raises OSError if it cannot be read, and ValueError if it is not TOML."""
    try:
        text = decode_text(path.read_bytes())
    except ParseError as error:
        raise PerfkitError(f"{path}: {error}") from None
    return tomllib.loads(io.StringIO(text, newline=None).read())  # with any line ends
