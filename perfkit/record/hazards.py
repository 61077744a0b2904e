"""What in a model's data, or in the profiled step, makes a figure mislead."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Denormals:
    name: str  # of a weight or an input
    share: float  # of its sampled values


@dataclass(frozen=True)
class Hazards:
    changed_inputs: tuple[str, ...] = ()  # paths, such as inputs[0].mask
    denormals: tuple[Denormals, ...] = ()
    ignored_batch_size: int | None = None  # --bs, when nothing in the inputs has that size
    assumed_batch_size: int | None = None  # --bs, when a later dimension has it but build() never read it
    preempted_share: float | None = None  # of the profiled step, when repeating it did not help
