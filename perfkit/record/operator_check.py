"""What `ops --check` found of one operator test."""

from dataclasses import dataclass

from perfkit.record.run import Record

EXTRA = "operator_check"


@dataclass(frozen=True)
class OperatorCheck:
    """Of the output that came closest to its tolerance, or went furthest past it."""

    error: float | None = None  # the largest, over the RMS
    tolerance: float | None = None
    problem: str = ""  # "", "shape", "NaN", "Inf", "mismatch", or "crash"
    against: str = ""  # "float64" or "reference"
    referenced: bool = False  # the reference had this test
    other_inputs: bool = False  # and its inputs were not these
    unchecked: str = ""  # why nothing could be compared


def check_of(record: Record) -> OperatorCheck | None:
    extra = record.extras.get(EXTRA)
    if extra and extra.error:
        return OperatorCheck(problem="crash", unchecked=extra.error)
    return record.found_by(EXTRA, OperatorCheck)
