"""The operator calls of a model's step, heaviest first."""

from dataclasses import dataclass

from perfkit.record.run import Record


@dataclass(frozen=True)
class Call:
    name: str
    text: str  # for `ops --call`; empty when an argument cannot be made again, such as packed weights
    calls: int  # in a step
    share: float  # of the step's time in operators


@dataclass(frozen=True)
class _Calls:
    calls: tuple[Call, ...] = ()


def calls_of(record: Record) -> tuple[Call, ...]:
    return (record.found_by("operator_calls", _Calls) or _Calls()).calls
