"""Taking the user's name, the host's name, the home path and secrets out of a record."""

import contextlib
import os
import pwd
import re
from dataclasses import dataclass
from typing import Any

from perfkit.record.codec import decode, encode
from perfkit.record.run import Record

# Fields that hold text from outside. Elsewhere "user" or "board" is our own word, not somebody's name.
_FOREIGN_FIELDS = {
    *("workload", "command", "torchbench", "plugin", "python", "env", "options", "reproduce"),
    *("stderr_tail", "message", "error", "warnings", "problem", "reported", "scope", "perf_output"),
    *("config", "blas", "environment", "origin", "kernel", "library", "flags"),
    *("path", "save", "against", "trace", "reference", "reference_name", "refused", "unsupported"),
    *("trace_problem", "counting_problem", "unchecked"),
}
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}=*")  # may start like a path, and hold a short name by chance
_SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)$", re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    homes: tuple[str, ...]
    users: tuple[str, ...]
    hosts: tuple[str, ...]


def local_identity() -> Identity:
    homes = [os.environ.get("HOME", "")]
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        homes.append(account.pw_dir)
        users.append(account.pw_name)
    homes += [os.path.realpath(home) for home in homes if home]
    host = os.uname().nodename
    return Identity(
        homes=tuple({home.rstrip("/") for home in homes} - {""}),
        users=tuple(set(users) - {""}),
        hosts=tuple({host, host.partition(".")[0]} - {"", "localhost"}),
    )


class Scrubber:
    def __init__(self, identity: Identity, *, env: dict[str, str], keep: str | None = None) -> None:
        """`keep` is the label: a name that the user chose to publish."""
        secrets = [value for name, value in env.items() if _SECRET_NAME.search(name) and len(value) > 3]
        self._everywhere = [
            *_rule(secrets, "{}", "SECRET"),
            *_rule(identity.homes, r"(?<![\w.~]){}(?![\w-])", "~"),
        ]
        word = r"(?<![A-Za-z0-9]){}(?![A-Za-z0-9])"
        self._in_foreign_text = [
            *_rule([name for name in identity.hosts if name != keep], word, "HOST"),
            *_rule([name for name in identity.users if name != keep], word, "USER"),
        ]

    def text(self, text: str, *, foreign: bool = True) -> str:
        for pattern, stand_in in self._everywhere + (self._in_foreign_text if foreign else []):
            text = pattern.sub(stand_in, text)
        return text

    def walk(self, value: Any, *, foreign: bool = False) -> Any:
        if isinstance(value, str):
            return self.text(value, foreign=foreign or (value[:1] == "/" and not _BASE64.fullmatch(value)))
        if isinstance(value, list):
            return [self.walk(item, foreign=foreign) for item in value]
        if isinstance(value, dict):
            return {k: self.walk(v, foreign=foreign or _is_foreign(k, v)) for k, v in value.items()}
        return value


def scrub(record: Record, identity: Identity) -> Record:
    scrubber = Scrubber(identity, env=record.case.env, keep=record.method.label)
    return decode(Record, scrubber.walk(encode(record)))


def _is_foreign(field: str, value: Any) -> bool:
    """A case's `data` is a path. A pass's `data` is its results, whose own fields decide."""
    return field in _FOREIGN_FIELDS or (field == "data" and isinstance(value, str))


def _rule(words: list[str] | tuple[str, ...], frame: str, stand_in: str) -> list[tuple[re.Pattern[str], str]]:
    choices = "|".join(re.escape(word) for word in sorted(words, key=len, reverse=True))
    return [(re.compile(frame.format(f"(?:{choices})")), stand_in)] if words else []
