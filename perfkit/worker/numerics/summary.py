"""What is kept of a tensor: a few kilobytes, whatever its size."""

from __future__ import annotations

import base64
import math
import struct
from dataclasses import dataclass
from typing import Any, Sequence

# Primes, so that no row length or vector width lines up with the sums.
SIZES = (1021, 509, 251, 127, 61, 31)
_LARGEST_FP32 = 3.4028234e38


@dataclass(frozen=True)
class Summary:
    """NaN and Inf are counted, and stand as 0 in every other field."""

    shape: tuple[int, ...]
    dtype: str  # fp32, bf16, fp16, int8, or torch's name for any other
    size: int  # the most samples, and the most sums
    rms: float
    peak: float  # the largest magnitude
    nans: int
    infs: int
    minus_infs: int  # of `infs`
    samples: tuple[float, ...]  # at `positions`; every value of a small tensor
    # Each value is in one signed sum, so an error between the samples shows too. A sum is divided by the
    # root of its number of terms, which makes its error comparable to that of one value.
    sums: tuple[float, ...]

    def to_json(self) -> dict[str, Any]:
        packed = {"shape": list(self.shape), "samples": _pack(self.samples), "sums": _pack(self.sums)}
        return {**vars(self), **packed}

    @staticmethod
    def from_json(data: Any) -> Summary:
        """Raises ValueError for anything that `to_json` did not make."""
        try:
            return Summary(
                tuple(map(int, data["shape"])),
                str(data["dtype"]),
                int(data["size"]),
                float(data["rms"]),
                float(data["peak"]),
                int(data["nans"]),
                int(data["infs"]),
                int(data["minus_infs"]),
                _unpack(data["samples"]),
                _unpack(data["sums"]),
            )
        except (KeyError, TypeError, OverflowError, struct.error) as error:
            raise ValueError(f"not a tensor's summary: {error!r}") from None


def positions(count: int, most: int) -> list[int]:
    """Spread over a flat tensor with no period. Both ends are there: vector loops go wrong in their tails."""
    if count <= most:
        return list(range(count))
    golden = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
    return [0, *((index * golden % 2**64) * count >> 64 for index in range(1, most - 1)), count - 1]


def as_stored(values: list[float]) -> tuple[float, ...]:
    """Rounded as saving rounds them, so that equal tensors differ by exactly 0."""
    return _unpack(_pack(values))


def _pack(values: Sequence[float]) -> str:
    if not sum(map(abs, values)) < _LARGEST_FP32:  # seldom, and far quicker to rule out than to do
        values = [math.copysign(min(abs(value), _LARGEST_FP32), value) for value in values]
    return base64.b64encode(struct.pack(f"<{len(values)}f", *values)).decode()


def _unpack(text: str) -> tuple[float, ...]:
    raw = base64.b64decode(text, validate=True)
    return struct.unpack(f"<{len(raw) // 4}f", raw)
