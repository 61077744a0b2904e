"""A workload's name, taken apart. Its spelling alone decides: no file is looked at."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["operator", "load", "torchbench", "library", "script", "saved", "named"]

SAVED_SUFFIXES = (".pt", ".pth", ".pt2", ".ptl", ".safetensors")
_PREFIXES: dict[str, Kind] = {
    "op": "operator",
    "load": "load",
    "torchbench": "torchbench",
    "torchvision": "library",
    "timm": "library",
    "hf": "library",
}


@dataclass(frozen=True)
class WorkloadName:
    """`op:mine.py:add` has the prefix `op`, the target `mine.py`, and the member `add`."""

    kind: Kind
    target: str
    prefix: str = ""
    member: str | None = None  # what follows a Python file: a function, or an operator test

    @property
    def path(self) -> str:
        """The file that the name gives. Empty when it gives none."""
        is_file = self.kind in ("script", "saved", "load") or self.member is not None
        return self.target if is_file else ""

    @property
    def function(self) -> str:
        return "build" if self.member is None else self.member

    def with_target(self, target: str) -> str:
        """The same name, spelled for a file that lies elsewhere."""
        prefix = f"{self.prefix}:" if self.prefix else ""
        return prefix + target + ("" if self.member is None else f":{self.member}")


def parse_workload(text: str) -> WorkloadName:
    prefix, colon, rest = text.partition(":")
    if colon and prefix in _PREFIXES:
        file, in_file, test = rest.rpartition(":")
        if prefix == "op" and in_file:
            return WorkloadName("operator", file, prefix, test)
        return WorkloadName(_PREFIXES[prefix], rest, prefix)
    file, _, function = text.rpartition(":")
    if text.endswith(".py"):
        return WorkloadName("script", text)
    if file.endswith(".py"):
        return WorkloadName("script", file, member=function)
    return WorkloadName("saved" if text.endswith(SAVED_SUFFIXES) else "named", text)
