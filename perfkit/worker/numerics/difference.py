"""How far one tensor is from another, by their summaries, and how far is too far."""

from __future__ import annotations

from dataclasses import dataclass

from .summary import Summary

# The largest error, over the tensor's RMS, that rounding builds up through a whole model, with a margin.
# tests/benchmarks/check_margins.py measures it.
TOLERANCES = {"fp32": 1e-3, "fp16": 0.05, "bf16": 0.3, "int8": 0.6}
# A fingerprint sees the outputs alone, where a layer's error has been diluted.
FINGERPRINT_TOLERANCES = {**TOLERANCES, "fp32": 2e-4}
# What rounding does in one operator.
OPERATOR_TOLERANCES = {"fp32": 2e-4, "fp16": 0.01, "bf16": 0.06, "int8": 0.15}

_EPSILON = {"fp16": 2.0**-10, "bf16": 2.0**-7}
_FP32_EPSILON = 2.0**-23


@dataclass(frozen=True)
class Difference:
    error: float | None  # the largest, over the RMS; None when the shapes differ
    tolerance: float
    problem: str = ""  # "", "shape", "NaN", "Inf" or "mismatch"


def tolerance_for(*dtypes: str, table: dict[str, float] = TOLERANCES) -> float:
    """That of the loosest dtype. Integers and fp64 are held to fp32's, as summaries are stored in it."""
    return max(table.get(dtype, table["fp32"]) for dtype in ("fp32", *dtypes))


def difference(
    actual: Summary, expected: Summary, tolerance: float, *, masks: bool = False, exactly: bool = False
) -> Difference:
    """With `masks`, -Inf is allowed where `expected` has as many: attention masks are made of it.

    With `exactly`, the tolerance is the user's own, and is never raised.
    """
    if (actual.shape, len(actual.samples), len(actual.sums)) != (
        expected.shape,
        len(expected.samples),
        len(expected.sums),
    ):
        return Difference(None, tolerance, "shape")
    scale = expected.rms or actual.rms or 1.0
    pairs = zip(actual.samples + actual.sums, expected.samples + expected.sums)
    error = max((abs(ours - theirs) for ours, theirs in pairs), default=0.0) / scale
    # One value far above the RMS, as a softmax gives, cannot be closer than its own last bits.
    epsilon = max(_EPSILON.get(summary.dtype, _FP32_EPSILON) for summary in (actual, expected))
    tolerance = max(tolerance, 0 if exactly else 2 * epsilon * expected.peak / scale)
    problem = not_finite(actual, masks=masks) or not_finite(expected, masks=masks)
    if not problem and actual.infs != expected.infs:
        problem = "Inf"
    return Difference(error, tolerance, problem or ("" if error <= tolerance else "mismatch"))


def not_finite(summary: Summary, *, masks: bool = False) -> str:
    if summary.nans:
        return "NaN"
    return "Inf" if summary.infs > (summary.minus_infs if masks else 0) else ""
