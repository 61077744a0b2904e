"""Refuses a step that only promises its work, as timing it would time nothing."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Generator
from itertools import islice
from typing import Any

from ..errors import Refused

_MOST_PARTS = 64
_LEVELS = 2
_RUN_LOOP = "make one event loop in build(), and call loop.run_until_complete(...) on"
_KINDS: tuple[tuple[Any, str, str], ...] = (
    (Coroutine, "a coroutine (it is async)", f"{_RUN_LOOP} it"),
    (AsyncGenerator, "an async generator", f"{_RUN_LOOP} a coroutine that reads it to its end"),
    (Generator, "a generator", "call list(...) on it"),
    ((map, filter), "a lazy iterator", "call list(...) on it"),
)
_FUTURES = (("concurrent.futures", "result"), ("torch._C", "wait"))


def require_finished(outputs: Any, levels: int = _LEVELS) -> None:
    if found := _deferred(outputs):
        if isinstance(outputs, Coroutine):
            outputs.close()  # or Python warns that it was never awaited
        raise Refused(
            f"The step returns {found[0]}, so its work would not be timed. "
            f"Finish the work inside a plain function or forward: {found[1]}."
        )
    if levels and isinstance(outputs, (tuple, list, dict)):
        for part in islice(outputs.values() if isinstance(outputs, dict) else outputs, _MOST_PARTS):
            require_finished(part, levels - 1)


def _deferred(value: Any) -> tuple[str, str] | None:
    """What it is, and how to finish it."""
    for kind, name, remedy in _KINDS:
        if isinstance(value, kind):
            return name, remedy
    for module, method in _FUTURES:
        if isinstance(value, getattr(sys.modules.get(module), "Future", ())):
            return "a future", f"return its {method}()"
    return ("an awaitable", f"{_RUN_LOOP} it") if isinstance(value, Awaitable) else None
