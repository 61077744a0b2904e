"""What `doctor`'s extra passes leave in a record."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from perfkit.record.codec import Mismatch, decode
from perfkit.record.run import Record

T = TypeVar("T")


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
    return _extra(record, "known_loops", KnownLoops) or KnownLoops()


def torch_import(record: Record) -> TorchImport | None:
    """None when the pass never began."""
    extra = record.extras.get("torch_import")
    if extra and extra.error and not extra.error.startswith("Not run"):
        return TorchImport("broken", extra.error)
    return _extra(record, "torch_import", TorchImport)


def torch_kernels(record: Record) -> TorchKernels:
    return _extra(record, "torch_kernels", TorchKernels) or TorchKernels()


def _extra(record: Record, name: str, kind: type[T]) -> T | None:
    try:
        return decode(kind, record.extras[name].data)
    except (KeyError, Mismatch):
        return None
