"""The operator calls of a model's step, heaviest first."""

from dataclasses import dataclass

from perfkit.record.codec import Mismatch, decode
from perfkit.record.run import Record


@dataclass(frozen=True)
class Call:
    name: str
    text: str  # for `ops --call`; empty when an argument cannot be made again, such as packed weights
    calls: int  # in a step
    share: float  # of the step's time in operators


def calls_of(record: Record) -> tuple[Call, ...]:
    extra = record.extras.get("operator_calls")
    try:
        return tuple(decode(Call, item) for item in extra.data["calls"]) if extra else ()
    except (KeyError, TypeError, Mismatch):
        return ()
