"""Starting other programs. All go through here, so that `--verbose` can show each one and its end."""

import logging
import os
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

_log = logging.getLogger(__name__)
_MOST_COMPLAINT_CHARACTERS = 2000

Words = Sequence[str | os.PathLike[str]]


def run(words: Words, **options: Any) -> "subprocess.CompletedProcess[bytes]":
    """Runs a program to its end, and captures its output. The options are those of `subprocess.run`."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    log_start(words)
    try:
        done: subprocess.CompletedProcess[bytes] = subprocess.run(
            words, capture_output=True, check=False, **options
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        _log.debug("%s did not run to its end: %s", _name(words), error)
        raise
    log_end(words, done.returncode, done.stderr.decode(errors="replace"))
    return done


def start(words: Words, **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a program. Whoever waits for it calls `log_end`."""
    log_start(words)
    return subprocess.Popen(words, **options)


def log_start(words: Words) -> None:
    if _log.isEnabledFor(logging.DEBUG):
        _log.debug("Starting %s", shlex.join(map(str, words)))


def log_end(words: Words, status: int, complaints: str = "") -> None:
    """A negative status is the signal that ended the program."""
    ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    said = complaints.strip()[-_MOST_COMPLAINT_CHARACTERS:].replace("\n", "\n    ")
    _log.debug("%s %s%s", _name(words), ending, f", and said:\n    {said}" if said else "")


def _name(words: Words) -> str:
    return os.path.basename(words[0])
