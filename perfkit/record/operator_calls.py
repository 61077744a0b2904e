"""The operator calls of a model's step, heaviest first."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    name: str
    text: str  # for `ops --call`; empty when an argument cannot be made again, such as packed weights
    calls: int  # in a step
    share: float  # of the step's time in operators


@dataclass(frozen=True)
class Calls:
    calls: tuple[Call, ...] = ()
