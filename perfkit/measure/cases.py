"""From settings to a case and a method."""

import dataclasses
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.record.case import Case, Kind, LastPhase, Method
from perfkit.record.extras import FINGERPRINT, OPERATORS, ExtraKind
from perfkit.settings.kinds import flag_of
from perfkit.settings.table import CASE_SETTINGS, METHOD_SETTINGS, Settings, not_for
from perfkit.worker.names import parse_workload

Workload = str | tuple[str, ...]  # a name, or the words of a command
Extras = Mapping[ExtraKind[Any], Mapping[str, object]]  # each with its options

_SHELL_SYNTAX = re.compile(r"""[\s|&;<>()$`*?"']""")


def make_case(workload: str, settings: Settings, kind: Kind = "model") -> Case:
    values = settings.given(CASE_SETTINGS)
    if parse_workload(workload).kind == "torchbench" and (checkout := os.environ.get("PERFKIT_TORCHBENCH")):
        values.setdefault("torchbench", checkout)
    return Case(workload, kind, **values)


def load_case(file: str, settings: Settings, cache: str = "warm") -> Case:
    return dataclasses.replace(make_case(file, settings, "load"), options={"cache": cache})


def make_command_case(words: Sequence[str], settings: Settings) -> Case:
    command = _command(words)
    for name, value in settings.given(not_for("command")).items():
        if value != getattr(Case, name, None):
            raise PerfkitError(
                f"{flag_of(name)} applies to a model, not to a command. "
                "If the command takes it, put it after the `--`."
            )
    title = command[2] if command[:2] == ("sh", "-c") and len(command) == 3 else shlex.join(command)
    return dataclasses.replace(make_case(title, settings, "command"), command=command)


def make_method(settings: Settings, extras: Extras | None = None, last_phase: LastPhase = "steady") -> Method:
    options = {kind.name: dict(values) for kind, values in (extras or {}).items()}
    given = settings.given((*METHOD_SETTINGS, "bring", "package"))
    return Method(**given, last_phase=last_phase, extras=options)


def stat_extras(*, operators: bool = True) -> Extras:
    """What `stat` and `sweep` add to a model's measuring."""
    return {FINGERPRINT: {}, OPERATORS: {}} if operators else {FINGERPRINT: {}}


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
