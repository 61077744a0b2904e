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
    onednn_isa: str = ""  # the instructions that oneDNN says it uses
    onednn_kernel: str = ""  # the one that it picked for a convolution


@dataclass(frozen=True)
class VectorTrial:
    name: str
    bits: int = 0  # in a register; 0 when the instructions did not run
    signal: str = ""


@dataclass(frozen=True)
class Hwprobe:
    extensions: tuple[str, ...] = ()
    misaligned: str = ""  # how fast such scalar accesses are


@dataclass(frozen=True)
class VectorTrials:
    trials: tuple[VectorTrial, ...] = ()
    hwprobe: Hwprobe | None = None
