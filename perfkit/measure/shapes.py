"""Checking a message or a journal's entry against its declaration, as anything may have written it."""

import functools
import types
import typing
from typing import Any, Literal


def conforms(value: object, union: Any, *, whole: bool) -> bool:
    """`union` is of TypedDicts that differ in `kind`. Unless `whole`, keys may be absent."""
    if not isinstance(value, dict) or not isinstance(value.get("kind"), str):
        return False
    if (declared := _by_kind(union).get(value["kind"])) is None:
        return False
    if whole and not declared.__required_keys__ <= value.keys():
        return False
    return all(_is_a(value[key], kind) for key, kind in _fields(declared).items() if key in value)


@functools.cache
def _by_kind(union: Any) -> dict[str, Any]:
    return {typing.get_args(_fields(member)["kind"])[0]: member for member in typing.get_args(union)}


@functools.cache
def _fields(declared: Any) -> dict[str, Any]:
    return typing.get_type_hints(declared)


def _is_a(value: object, kind: Any) -> bool:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return True
    if origin is Literal:
        return value in arguments
    if origin in (types.UnionType, typing.Union):
        return any(_is_a(value, member) for member in arguments)
    if origin is list:
        return isinstance(value, list) and all(_is_a(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_is_a(item, arguments[1]) for item in value.values())
    return isinstance(value, dict if typing.is_typeddict(kind) else (int, float) if kind is float else kind)
