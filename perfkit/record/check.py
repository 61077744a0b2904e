"""What a record says of a workload's numbers: its fingerprint, a check's verdict, an export."""

from dataclasses import dataclass, field
from typing import Literal

from perfkit.record.outside import PATHS, TEXT


@dataclass(frozen=True)
class Output:
    """None stands for NaN or Inf."""

    shape: tuple[int, ...]
    samples: tuple[float | None, ...]
    extremes: tuple[float | None, ...]


@dataclass(frozen=True)
class Fingerprint:
    outputs: tuple[Output, ...]
    tolerance: float
    # Digests by the precision that they were taken in; empty when the tensors were out of sight.
    weights: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    seed: str = ""


@dataclass(frozen=True)
class Layer:
    """One call of a module, by its worst output."""

    module: str
    type: str = ""
    call: int = 0
    rms: float | None = None
    error: float | None = None  # the largest, over the RMS
    tolerance: float | None = None
    problem: Literal["", "shape", "NaN", "Inf", "mismatch"] = ""


@dataclass(frozen=True)
class Check:
    # In the order in which they finished, so the model's own output is last. With a reference, those
    # that both sides have.
    layers: tuple[Layer, ...] = ()
    saved_bytes: int | None = None
    # What it was made from, and where; empty when there was none.
    reference: str = field(default="", metadata=PATHS)
    weights: Literal["same", "different", "unknown"] = "unknown"
    different_weights: tuple[str, ...] = ()
    inputs: Literal["same", "different", "unknown"] = "unknown"
    refused: str = field(default="", metadata=PATHS)  # why there is no verdict

    @property
    def first_divergence(self) -> Layer | None:
        return next((layer for layer in self.layers if layer.problem), None)


@dataclass(frozen=True)
class Export:
    format: str = ""
    size_bytes: int | None = None
    refused: str = field(default="", metadata=PATHS)
    unsupported: str = field(default="", metadata=TEXT)
