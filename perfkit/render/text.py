"""Making any text safe for a terminal."""

import re

_PLAIN = str.maketrans(
    dict(zip("µ×·±…–—−→°≥≤", ["u", "x", "|", "+-", "...", "-", "-", "-", "->", "", ">=", "<="], strict=True))
)
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str, *, plain: bool = False) -> str:
    """A record may come from a stranger, and must not be able to steer the terminal."""
    text = _CONTROL.sub("?", text.replace("\r\n", "\n").replace("\r", "\n"))
    return text.translate(_PLAIN) if plain else text
