"""From options, as the command line, the Python API and a TOML plan give them, to a case and a method."""

import dataclasses
import math
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from perfkit.errors import PerfkitError, nearest
from perfkit.record.case import NOT_SETTINGS, Case, Kind, Method

CASE_SETTINGS = tuple(f.name for f in dataclasses.fields(Case) if f.name not in NOT_SETTINGS)
METHOD_SETTINGS = tuple(f.name for f in dataclasses.fields(Method) if f.name not in NOT_SETTINGS)
SYNONYMS = {"bs": "batch_size"}

_LEAST = {"batch_size": 1, "threads": 1, "interop_threads": 1, "repeat": 1, "warmup": 0, "iterations": 1}
_SECONDS = ("min_time", "timeout")
_SWITCHES = ("channels_last", "pretrained", "trust_pickle", "multiplex", "sync")
_LISTS = ("events", "input_shape", "plugin")
_FOR_COMMANDS = ("threads", "env", "cpus", "events", "multiplex", "repeat", "timeout", "sync", "label")
_SHELL_SYNTAX = re.compile(r"""[\s|&;<>()$`*?"']""")


def make_case(workload: str, settings: Mapping[str, Any], kind: Kind = "model") -> Case:
    values = _checked(settings, CASE_SETTINGS)
    if workload.startswith("torchbench:") and (checkout := os.environ.get("PERFKIT_TORCHBENCH")):
        values.setdefault("torchbench", checkout)
    return Case(workload, kind, **values)


def make_command_case(words: Sequence[str], settings: Mapping[str, Any]) -> Case:
    command = _command(words)
    default = Case("")
    for name, value in _checked(settings, CASE_SETTINGS).items():
        if name not in _FOR_COMMANDS and value != getattr(default, name):
            raise _not_for_commands(name)
    for name in ("warmup", "iterations", "min_time"):
        if settings.get(name) is not None:
            raise _not_for_commands(name)
    title = command[2] if command[:2] == ("sh", "-c") and len(command) == 3 else shlex.join(command)
    return dataclasses.replace(make_case(title, settings, "command"), command=command)


def make_method(settings: Mapping[str, Any], extras: Mapping[str, dict[str, Any]] | None = None) -> Method:
    return Method(**_checked(settings, METHOD_SETTINGS), extras=dict(extras or {}))


def stat_extras(*, operators: bool = True) -> dict[str, dict[str, Any]]:
    """The passes that `stat` and `sweep` add to a model's measuring."""
    return {"fingerprint": {}, **({"operators": {}} if operators else {})}


def canonical(settings: Mapping[str, Any], also: Sequence[str] = ()) -> dict[str, Any]:
    """Spell each key as its field, and refuse one that is unknown."""
    valid = (*CASE_SETTINGS, *METHOD_SETTINGS, *also)
    spelled = {}
    for key, value in settings.items():
        name = SYNONYMS.get(key, key.replace("-", "_"))
        if name not in valid:
            hint = nearest(name, [*valid, *SYNONYMS]) or f" The settings are {', '.join(valid)}."
            raise PerfkitError(f"There is no setting called {key}.{hint}")
        spelled[name] = value
    return spelled


def _checked(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: _value(name, settings[name]) for name in names if settings.get(name) is not None}


def _value(name: str, value: Any) -> Any:
    def require(holds: bool, expected: str) -> None:
        if not holds:
            raise PerfkitError(f"--{name.replace('_', '-')} must be {expected}, not {value!r}.")

    if name in _LEAST:
        whole = type(value) is int and _LEAST[name] <= value < 2**62
        require(whole, f"a whole number of at least {_LEAST[name]}")
    elif name in _SECONDS:
        number = type(value) in (int, float) and math.isfinite(value)
        require(number and (value > 0 or (value == 0 and name == "min_time")), "a positive number of seconds")
        return float(value)
    elif name in _SWITCHES:
        require(type(value) is bool, "true or false")
    elif name in _LISTS:
        items = [value] if isinstance(value, str) else value
        require(isinstance(items, (list, tuple)) and all(type(i) is str for i in items), "text")
        return tuple(items)
    elif name == "env":
        return _environment(value)
    elif name == "cpus" and type(value) is int:
        return str(value)
    else:
        require(isinstance(value, (str, os.PathLike)) and os.fspath(value) != "", "text")
        return os.fspath(value)
    return value


def _environment(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    pairs = value if isinstance(value, (list, tuple)) else [value]
    for pair in pairs:
        if not isinstance(pair, str) or not re.fullmatch(r"[^=\0]+=[^\0]*", pair):
            raise PerfkitError(f"--env {pair} is not KEY=VALUE. Write it like OMP_WAIT_POLICY=ACTIVE.")
    return dict(pair.split("=", 1) for pair in pairs)


def _command(words: Sequence[str]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise PerfkitError("No command follows `--`. Try: perfkit stat -- python3 run.py")
    if len(words) > 1 or shutil.which(words[0]) or not _SHELL_SYNTAX.search(words[0]):
        return tuple(words)
    # One quoted string. Without a shell in between, a signal that ends the command is seen as one.
    needs_shell = re.search(r"[|&;<>()$`*?~#\[\n]|^\s*(\w+=|(exit|exec|cd|ulimit|\.)\s)", words[0])
    try:
        return ("sh", "-c", words[0]) if needs_shell else tuple(shlex.split(words[0]))
    except ValueError as error:
        raise PerfkitError(f"The command {words[0]} cannot be split: {error}. Check its quotes.") from None


def _not_for_commands(name: str) -> PerfkitError:
    return PerfkitError(
        f"--{name.replace('_', '-')} applies to a model, not to a command. "
        "If the command takes it, put it after the `--`."
    )
