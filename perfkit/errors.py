"""The one error that perfkit raises on purpose."""

from collections.abc import Iterable


class PerfkitError(Exception):
    """Bad usage or input. The message names the cause and the fix."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that suggests the closest valid word, or nothing."""
    import difflib

    by_folded = {name.casefold(): name for name in valid}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[matches[0]]}?" if matches else ""
