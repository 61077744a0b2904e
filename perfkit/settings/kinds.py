"""The kinds of setting: what each accepts, and the typed value that it gives."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

from perfkit.errors import PerfkitError

T = TypeVar("T")

# The kinds of workload that a setting applies to.
MODELS = ("model",)
STEPPED = ("model", "operator", "load")
ALL = (*STEPPED, "command")


@dataclass(frozen=True)
class Group:
    """A heading of `--help`."""

    title: str
    recorded: bool = False  # its settings are fields of a case or a method
    axes: bool = False  # a sweep takes several values for each of them


@dataclass
class Setting(Generic[T]):
    """One row of a table. On a `Settings` object, it reads as the checked value."""

    typed_as: ClassVar[object] = str  # on the command line
    unset: ClassVar[object] = None  # what it reads as when the user gave nothing

    group: Group
    spelling: str  # the flags, with spaces between
    metavar: str | None
    help: str
    _: KW_ONLY
    applies: tuple[str, ...] = ALL
    may_clash: bool = False  # some of its values do not go with some workloads or other settings
    axis_help: str = ""
    least: int = 0
    name: str = field(init=False, default="")

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...
    @overload
    def __get__(self, settings: object, owner: type) -> T: ...
    def __get__(self, settings: object, owner: type) -> object:
        return self if settings is None else self.unset  # a given value is the object's own attribute

    @property
    def flags(self) -> list[str]:
        return self.spelling.split()

    def checked(self, value: Any) -> T:
        raise NotImplementedError

    def _require(self, holds: bool, expected: str, value: object) -> None:
        if not holds:
            raise PerfkitError(f"{max(reversed(self.flags), key=len)} must be {expected}, not {value!r}.")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


class Text(Setting[str | None]):
    def checked(self, value: Any) -> str:
        is_text = isinstance(value, (str, os.PathLike))
        self._require(is_text and (os.fspath(value) != "" or not self.group.recorded), "text", value)
        return str(os.fspath(value))


class Path(Text):
    """In a plan it is relative to the plan, and as an axis it may hold a comma."""


class CpuList(Text):
    def checked(self, value: Any) -> str:
        return super().checked(str(value) if type(value) is int else value)


class Count(Setting[int | None]):
    typed_as = int

    def checked(self, value: Any) -> int:
        self._require(type(value) is int and value < 2**62, f"a whole number of at least {self.least}", value)
        self._require(value >= self.least, f"at least {self.least}", value)
        return int(value)


class Number(Setting[float | None]):
    typed_as = float

    def checked(self, value: Any) -> float:
        self._require(_is_number(value) and value >= 0, "a number of 0 or more", value)
        return float(value)


class Seconds(Number):
    """With `least=1`, zero is refused."""

    def checked(self, value: Any) -> float:
        sound = _is_number(value) and (value > 0 or value == self.least == 0)
        self._require(sound, "a positive number of seconds", value)
        return float(value)


class Switch(Setting[bool]):
    typed_as = bool
    unset = False

    def checked(self, value: Any) -> bool:
        self._require(type(value) is bool or not self.group.recorded, "true or false", value)
        return bool(value)


class Words(Setting[tuple[str, ...]]):
    """The flag may be repeated."""

    typed_as = list[str]
    unset = ()

    def checked(self, value: Any) -> tuple[str, ...]:
        items = [value] if isinstance(value, (str, os.PathLike)) else value
        is_text = isinstance(items, (list, tuple)) and all(isinstance(i, (str, os.PathLike)) for i in items)
        self._require(is_text, "text", value)
        return tuple(os.fspath(item) for item in items) if value else ()


class Variables(Setting[dict[str, str] | None]):
    typed_as = list[str]

    def checked(self, value: Any) -> dict[str, str]:
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        return dict(map(variable_in, value if isinstance(value, (list, tuple)) else [value]))


class Flags(Setting[str | Mapping[str, object] | None]):
    """Other settings: a string of flags or, from Python, a dict."""

    def checked(self, value: Any) -> str | Mapping[str, object]:
        self._require(isinstance(value, (str, Mapping)), "a string of options, or a dict of them", value)
        return value if isinstance(value, str) else dict(value)


def variable_in(pair: object) -> tuple[str, str]:
    if not isinstance(pair, str) or not re.fullmatch(r"[^=\0]+=[^\0]*", pair):
        raise PerfkitError(f"--env {pair} is not KEY=VALUE. Write it like OMP_WAIT_POLICY=ACTIVE.")
    key, _, value = pair.partition("=")
    return key, value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e100 and math.isfinite(value)
