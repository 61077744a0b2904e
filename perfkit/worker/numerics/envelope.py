"""A reference's file: a line with a checksum, a line of JSON that describes it, and a line of JSON data.

Nothing in it can run. It is known by its first bytes, so it may have any name.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from ..atomic import replacing
from ..errors import Refused

_MAGIC = b"perfkit reference "
_VERSION = b"1"


def is_reference(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError as error:
        raise _unreadable(path, error) from None


def write(path: str, header: dict[str, Any], body: Any) -> int:
    """Returns the size in bytes. A failure leaves any file at `path` as it was."""
    content = "".join(json.dumps(part, separators=(",", ":")) + "\n" for part in (header, body)).encode()
    content = b"%s%s %s\n%s" % (_MAGIC, _VERSION, _checksum(content), content)
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(content)
    return len(content)


def read(path: str) -> tuple[dict[str, Any], Any]:
    if not is_reference(path):
        raise Refused(f"{path} is not a perfkit reference. Make one with --save.")
    try:
        with open(path, "rb") as file:
            version, _, checksum = file.readline()[len(_MAGIC) :].strip().partition(b" ")
            content = file.read()
    except OSError as error:
        raise _unreadable(path, error) from None
    if version.isdigit() and version != _VERSION:
        raise Refused(f"Another version of perfkit made the reference {path}. Save it again with this one.")
    if checksum != _checksum(content):
        raise damaged(path)
    try:
        header, body = map(json.loads, content.splitlines())
    except (ValueError, RecursionError):
        raise damaged(path) from None
    if not isinstance(header, dict):
        raise damaged(path)
    return header, body


def damaged(path: str) -> Refused:
    return Refused(f"The reference {path} is damaged: it is cut short or changed. Copy or save it again.")


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _unreadable(path: str, error: OSError) -> Refused:
    return Refused(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")
