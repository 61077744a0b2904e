"""What is published in place of a hidden value: equal for equal values, and no help in guessing one."""

import functools
import hashlib
import hmac
import logging
import os
import re
import tempfile
from pathlib import Path

# A draft is a plain hash, so it is the same everywhere. It goes only from a board to the user's machine.
_DRAFT = re.compile(r"SECRET-DRAFT-([0-9a-f]{32})")
SEALED = re.compile(r"SECRET-[0-9a-f]{8}")
STAND_IN = re.compile(r"SECRET-(?:DRAFT-[0-9a-f]{32}|[0-9a-f]{8})")
_log = logging.getLogger(__name__)


def draft_for(value: str) -> str:
    return "SECRET-DRAFT-" + hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()[:32]


def seal_drafts(text: str) -> str:
    return _DRAFT.sub(lambda draft: "SECRET-" + seal(draft[1])[:8], text)


def seal(digest: str) -> str:
    """Only this user can work it out."""
    return hmac.new(_user_key(_key_file()), ascii(digest).encode(), "sha256").hexdigest()[:16]


def published_forms(case_key: str) -> tuple[str, ...]:
    """What a record of this case may have as its `key`."""
    return (case_key, seal(case_key)) if os.path.exists(_key_file()) else (case_key,)


def _key_file() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "perfkit", "key")


@functools.cache
def _user_key(path: Path) -> bytes:
    fresh = os.urandom(32).hex().encode()
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Only its owner can read it, and a link never replaces a key that another run has just made.
            with tempfile.NamedTemporaryFile(dir=path.parent) as file:
                file.write(fresh)
                file.flush()
                os.fsync(file.fileno())
                os.link(file.name, path)
        return path.read_bytes()
    except FileExistsError as error:
        return path.read_bytes() if os.access(path, os.R_OK) else _for_this_run(fresh, path, error)
    except OSError as error:
        return _for_this_run(fresh, path, error)


def _for_this_run(key: bytes, path: Path, error: OSError) -> bytes:
    _log.warning(
        "The key for hidden values cannot be kept in %s: %s. Runs that hide a value will not pool with "
        "later ones, nor resume. Set XDG_STATE_HOME to a folder that you can write to.",
        path,
        error.strerror,
    )
    return key
