"""Taking secrets, and the user's and the host's names, out of the fields that outside.py's marks name."""

import dataclasses
import functools
import shlex
import typing
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from perfkit.record.case import Case, Method
from perfkit.record.extras import EXTRAS
from perfkit.record.outside import Holds
from perfkit.record.privacy.names import Identity, Names, local_identity, own_words
from perfkit.record.privacy.secrets import Secrets
from perfkit.record.privacy.stand_ins import SEALED, STAND_IN, draft_for, seal, seal_drafts
from perfkit.record.reproduce import asked_case, command_line, shell_line
from perfkit.record.run import Extra, Failure, Record

__all__ = ["Identity", "Scrubber", "as_published", "local_identity", "scrub", "unfilled", "without_secrets"]

T = TypeVar("T")
_MOST_ROUNDS = 5  # taking one secret out, with its quotes, may bring another to light


def scrub(record: Record, identity: Identity) -> Record:
    return Scrubber(record, identity).record(record)


def without_secrets(case: Case, *, relayed: bool = False) -> Case:
    """For showing a case that has no record yet."""
    blank = Record("", "", "", "ok", case)
    return Scrubber(blank, Identity((), (), ()), Secrets(case, relayed=relayed)).record(blank).case


def as_published(settings: str | None, records: Iterable[Record]) -> str | None:
    """Such as `SORT_KEY=length,threads=2`, with a stand-in for each value that these records hide."""
    hidden = {value for record in records for value in record.case.env.values() if SEALED.fullmatch(value)}
    if not settings or not hidden:
        return settings

    def published(setting: str) -> str:
        name, equals, value = setting.partition("=")
        stand_in = seal_drafts(draft_for(value if equals else name.strip()))
        return setting if stand_in not in hidden else f"{name}={stand_in}" if equals else stand_in

    return ",".join(map(published, settings.split(",")))


class Scrubber:
    """For one run. Scrubbing what was scrubbed changes nothing."""

    def __init__(self, record: Record, identity: Identity, secrets: Secrets | None = None) -> None:
        self._secrets = secrets or Secrets(record.case)
        words = {*own_words(record.case), record.machine.arch, *(e.name for e in record.counting.events)}
        self._names = Names(identity, label=record.method.label, words=words)

    def record(self, record: Record) -> Record:
        case, method = self._case(record.case), self.part(Method, record.method)
        extras = {name: self.extra(name, extra) for name, extra in record.extras.items()}
        rest = self.part(Record, dataclasses.replace(record, extras={}))
        reproduce, key = rest.reproduce, record.key
        if reproduce and (case, method) != (record.case, record.method):
            reproduce = command_line(asked_case(case, record.built), method)
        # The plain key is a hash of the hidden values, by which a guess could be tested.
        if key and SEALED.search(repr(case)) and not SEALED.search(repr(record.case)):
            key = seal(key)
        return dataclasses.replace(
            rest, case=case, method=method, extras=extras, reproduce=reproduce, key=key
        )

    def extra(self, name: str, extra: T) -> T:
        """An `Extra`, or its JSON."""
        data = _get(extra, "data")
        data = self.part(EXTRAS[name].result, data) if name in EXTRAS else self._outside(Holds.PATHS, data)
        return _with(self.part(Extra, extra), {"data": data} if data else {})

    def part(self, kind: Any, value: T) -> T:
        """`value` is of the dataclass `kind`, or is its JSON. What is of another shape is left alone."""
        changes = {}
        for name, holds, inner in _outside_fields(kind):
            if item := _get(value, name):
                if holds is Holds.TEXT and _is_our_wording(kind, value):
                    holds = Holds.PATHS
                changes[name] = self._outside(holds, item) if holds else self._within(inner, item)
        return _with(value, changes)

    def _within(self, kind: Any, value: Any) -> Any:
        if dataclasses.is_dataclass(kind):
            return self.part(kind, value)
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin is tuple:
            is_sequence = isinstance(value, (tuple, list))
            return type(value)(self._within(arguments[0], item) for item in value) if is_sequence else value
        if origin is dict and isinstance(value, dict):
            return {key: self._within(arguments[1], item) for key, item in value.items()}
        return self._within(arguments[0], value) if arguments else value

    def _outside(self, holds: Holds, value: Any) -> Any:
        if holds is Holds.VARIABLES:
            return {name: self._names.text(self._secrets.variable(name, v)) for name, v in value.items()}
        if holds is Holds.ARGUMENTS:
            return self._outside(Holds.TEXT, self._secrets.arguments(value))
        if isinstance(value, dict):
            return {key: self._outside(holds, item) for key, item in value.items()}
        if isinstance(value, (tuple, list)):
            return type(value)(self._outside(holds, item) for item in value)
        if not isinstance(value, str):
            return value
        for _ in range(_MOST_ROUNDS):
            before = value
            if holds is Holds.TEXT:
                value = self._names.text(self._secrets.text(value))
            else:
                value = self._names.paths(self._secrets.paths(value))
            if value == before:
                break
        return value

    def _case(self, case: Case) -> Case:
        """A command's title is made of its words, and must hide what they hide."""
        scrubbed = self.part(Case, case)
        if case.workload in case.command:
            title = scrubbed.command[case.command.index(case.workload)]
        elif case.command and case.workload in (shlex.join(case.command), shell_line(case.command)):
            title = case.workload if scrubbed.command == case.command else shell_line(scrubbed.command)
        elif case.kind in ("command", "import"):
            title = self._outside(Holds.TEXT, case.workload)
        else:
            return scrubbed
        return dataclasses.replace(scrubbed, workload=title)


def unfilled(case: Case) -> str | None:
    """A stand-in that was pasted from a report in place of its value."""
    found = STAND_IN.search(repr(case))
    return found[0] if found else None


@functools.cache
def _outside_fields(kind: Any) -> tuple[tuple[str, Holds | None, Any], ...]:
    """The fields that are marked, and those that lead to marked ones."""
    fields = ((field.name, field.metadata.get(Holds), field.type) for field in dataclasses.fields(kind))
    return tuple((name, holds, inner) for name, holds, inner in fields if holds or _leads_outside(inner))


def _leads_outside(kind: Any) -> bool:
    if dataclasses.is_dataclass(kind):
        return bool(_outside_fields(typing.cast(Any, kind)))
    return any(map(_leads_outside, typing.get_args(kind)))


def _is_our_wording(kind: Any, value: Any) -> bool:
    if kind is Failure:
        return bool(_get(value, "cause") != "exception")
    return kind is Extra and bool(_get(value, "signal") or _get(value, "skipped"))


def _get(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def _with(value: T, changes: Mapping[str, Any]) -> T:
    if not changes:
        return value
    if isinstance(value, dict):
        return typing.cast(T, {**value, **changes})
    return typing.cast(T, dataclasses.replace(typing.cast(Any, value), **changes))
