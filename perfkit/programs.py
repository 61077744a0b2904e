"""Starting other programs. All go through here, so that `--verbose` can show each one and its end."""

import locale
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_log = logging.getLogger(__name__)
_MOST_COMPLAINT_CHARACTERS = 2000
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")

Words = Sequence[str | os.PathLike[str]]


def callers_environment() -> dict[str, str]:
    """`os.environ`, less the LC_CTYPE that Python gives itself when it starts in the C locale."""
    env = dict(os.environ)
    if env.get("LC_CTYPE") in _COERCED_LOCALES and env["LC_CTYPE"] == locale.setlocale(locale.LC_CTYPE):
        at_start = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        del env["LC_CTYPE"]
        env.update(entry.partition("=")[::2] for entry in at_start if entry.startswith("LC_CTYPE="))
    return env


def as_bytes(word: str | os.PathLike[str]) -> bytes:
    """For an argument or a variable. An ASCII locale has no way to spell other text, so that is UTF-8."""
    encoding = sys.getfilesystemencoding()
    return os.fspath(word).encode("utf-8" if encoding == "ascii" else encoding, "surrogateescape")


def run(words: Words, **options: Any) -> "subprocess.CompletedProcess[bytes]":
    """Runs a program to its end, and captures its output. The options are those of `subprocess.run`."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    log_start(words)
    try:
        done: subprocess.CompletedProcess[bytes] = subprocess.run(
            list(map(as_bytes, words)), capture_output=True, check=False, **_with_environment(options)
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        _log.debug("%s did not run to its end: %s", _name(words), error)
        raise
    log_end(words, done.returncode, done.stderr.decode(errors="replace"))
    return done


def start(words: Words, **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a program. Whoever waits for it calls `log_end`."""
    log_start(words)
    return subprocess.Popen(list(map(as_bytes, words)), **_with_environment(options))


def log_start(words: Words) -> None:
    if _log.isEnabledFor(logging.DEBUG):
        _log.debug("Starting %s", shlex.join(map(str, words)))


def log_end(words: Words, status: int, complaints: str = "") -> None:
    """A negative status is the signal that ended the program."""
    ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    said = complaints.strip()[-_MOST_COMPLAINT_CHARACTERS:].replace("\n", "\n    ")
    _log.debug("%s %s%s", _name(words), ending, f", and said:\n    {said}" if said else "")


def _with_environment(options: dict[str, Any]) -> dict[str, Any]:
    env = callers_environment() if options.get("env") is None else options["env"]
    return {**options, "env": {as_bytes(name): as_bytes(value) for name, value in env.items()}}


def _name(words: Words) -> str:
    return os.path.basename(words[0])
