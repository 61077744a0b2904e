"""What `doctor`'s extra passes leave in a record."""

from dataclasses import dataclass
from typing import Literal

from perfkit.record.run import Record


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
    problem: str = ""


@dataclass(frozen=True)
class TorchKernels:
    tried: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()


def known_loops(record: Record) -> KnownLoops:
    return record.found_by("known_loops", KnownLoops) or KnownLoops()


def torch_import(record: Record) -> TorchImport | None:
    """None when the pass never began."""
    extra = record.extras.get("torch_import")
    if extra and extra.error and not extra.error.startswith("Not run"):
        return TorchImport("broken", extra.error)
    return record.found_by("torch_import", TorchImport)


def torch_kernels(record: Record) -> TorchKernels:
    return record.found_by("torch_kernels", TorchKernels) or TorchKernels()
