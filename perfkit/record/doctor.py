"""What `doctor`'s extra passes leave in a record."""

from dataclasses import dataclass, field
from typing import Literal

from perfkit.record.outside import TEXT


@dataclass(frozen=True)
class LoopCount:
    event: str
    expected: int  # for cycles, the turns of the loop
    counted: int
    cpu_s: float


@dataclass(frozen=True)
class KnownLoops:
    loops: tuple[LoopCount, ...] = ()
    counters: int | None = None  # programmable ones that were free


@dataclass(frozen=True)
class TorchImport:
    state: Literal["imported", "missing", "broken"]
    problem: str = field(default="", metadata=TEXT)


@dataclass(frozen=True)
class TorchKernels:
    tried: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
