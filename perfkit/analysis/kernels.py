"""The native code that a run's samples fell in."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from perfkit.analysis import symbols
from perfkit.record.extras import KERNELS, OPERATORS
from perfkit.record.profile import Symbol
from perfkit.record.run import Record

LEAST_SAMPLES = 40  # with fewer, a share of 30% is uncertain by half of itself
UNNAMED = "(no symbol)"


@dataclass(frozen=True)
class Kernel:
    library: str
    symbol: str
    kind: str
    share: float  # of all samples, and so of the CPU time of all threads
    samples: int


def kernel_rows(record: Record) -> list[dict[str, Any]]:
    """Heaviest first. The shares add up to one."""
    return [asdict(kernel) for kernel in classed_kernels(record)]


def classed_kernels(record: Record) -> list[Kernel]:
    kernels = KERNELS.of(record)
    sampled = [symbol for symbol in kernels.symbols if symbol.samples > 0] if kernels else []
    if kernels and kernels.user_only and (unsampled := round(kernels.system_s * kernels.hertz)) > 0:
        # Without Linux's time, a sliver of the step could pass for all of it.
        sampled.append(Symbol("[kernel]", "(not sampled)", unsampled))
    total = sum(symbol.samples for symbol in sampled)
    return [
        Kernel(each.library, each.name or UNNAMED, _kind(record, each), each.samples / total, each.samples)
        for each in sorted(sampled, key=lambda symbol: -symbol.samples)
    ]


def evidence(record: Record) -> list[Kernel]:
    """The kernels, if there are enough samples for a finding to rest on them."""
    kernels = classed_kernels(record)
    return (
        kernels if record.case.on_cpu and sum(kernel.samples for kernel in kernels) >= LEAST_SAMPLES else []
    )


def shares_by(kernels: Iterable[Kernel], column: str) -> list[tuple[str, float]]:
    samples: Counter[str] = Counter()
    for kernel in kernels:
        samples[getattr(kernel, column)] += kernel.samples
    return [(name, count / samples.total()) for name, count in samples.most_common()]


def share_of_work(kernels: list[Kernel], *kinds: str) -> float:
    """Among the samples of threads that were working. An idle thread's spinning does not lengthen a step."""
    working = sum(kernel.samples for kernel in kernels if kernel.kind != symbols.SPIN)
    return sum(kernel.samples for kernel in kernels if kernel.kind in kinds) / working if working else 0.0


def chief_of(kernels: list[Kernel], *kinds: str) -> str:
    """The heaviest of these kinds, as a finding names it."""
    chief = next(kernel for kernel in kernels if kernel.kind in kinds)
    return chief.library if chief.symbol == UNNAMED else f"{chief.symbol} in {chief.library}"


def _kind(record: Record, symbol: Symbol) -> str:
    kind, torch = symbols.kind_of(symbol.library, symbol.name), record.software.torch
    if torch is None:
        return kind
    # numpy's and scipy's private copies are not the BLAS that the record describes.
    if kind == symbols.BLAS and "scipy" not in symbol.library:
        if torch.blas_kernel:
            return symbols.GENERIC_BLAS if symbols.is_generic_core(torch.blas_kernel) else symbols.TUNED_BLAS
        if torch.blas.startswith("generic") and not re.search("open|blis|mkl|atlas|flexi", torch.blas):
            return symbols.GENERIC_BLAS
    if kind == symbols.GENERATED and record.case.dtype != "int8":  # FBGEMM generates int8 kernels
        operators = OPERATORS.of(record)
        if operators and operators.entries and operators.onednn_enabled:
            return symbols.ONEDNN
    return kind
