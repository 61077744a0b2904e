"""What to port first: the operators, or a program's functions, whose scalar code costs the most."""

from collections.abc import Iterator
from dataclasses import dataclass

from perfkit.analysis import symbols
from perfkit.analysis.kernels import MOSTLY_SCALAR, Kernel, evidence
from perfkit.analysis.operators import by_operator, share_of
from perfkit.analysis.stacks import SPINNING, heaviest_kernel, leaves_by_operator, leaves_of, vector_share_of
from perfkit.record.extras import OPERATORS
from perfkit.record.reproduce import changed_flags, emulator_flags, shell_line
from perfkit.record.run import Record

_LEAST_SHARE = 0.01
NOT_ARITHMETIC = (symbols.SPIN, symbols.LINUX, symbols.PYTHON, symbols.ALLOCATOR)


@dataclass(frozen=True)
class Candidate:
    operator: str  # empty where the workload has none
    kernel: Kernel  # its heaviest
    share: float  # of the step
    vector_share: float
    samples: int

    @property
    def is_scalar(self) -> bool:
        return self.vector_share < MOSTLY_SCALAR

    @property
    def gain(self) -> float:
        """The share of the step that would go if its scalar instructions took no time at all."""
        return self.share * (1 - self.vector_share)


def candidates(record: Record) -> list[Candidate]:
    """Scalar code first, as a vector loop keeps some scalar instructions however good it is."""
    kernels = evidence(record)
    found = (list(_operators(record)) or list(_functions(kernels))) if kernels else []
    heavy = (each for each in found if each.share >= _LEAST_SHARE)
    return sorted(heavy, key=lambda each: (not each.is_scalar, -each.gain))


def benchmark_line(record: Record, operator: str) -> str:
    """Empty where `ops` has no way to replay it."""
    space, _, name = operator.partition("::")
    if record.case.kind != "model" or not (space and name):
        return ""
    words = ["--from", record.case.workload, *changed_flags(record.case), "--operators", name]
    return shell_line(["perfkit", "ops", *words, *emulator_flags(record.method)])


def _operators(record: Record) -> Iterator[Candidate]:
    timed, torch = OPERATORS.of(record), record.software.torch
    entries = {entry.name: entry for entry in by_operator(timed)} if timed else {}
    working = sum(leaf.samples for leaf in leaves_of(record) if leaf.operator != SPINNING)
    for name, leaves in leaves_by_operator(record).items():
        entry, vector = entries.get(name), vector_share_of(leaves)
        is_view = entry and entry.moved_bytes == 0 and not entry.flops and name.startswith("aten::")
        if vector is None or is_view or (entry and entry.composite):
            continue
        samples = sum(leaf.samples for leaf in leaves)
        # With several threads, samples would overrate an operator that keeps them all busy.
        is_parallel = torch and (torch.threads or 1) > 1
        share = share_of(timed, [entry]) if timed and entry and is_parallel else samples / working
        own = [leaf for leaf in leaves if leaf.kernel.kind != symbols.LINUX]  # no port speeds up a page fault
        own_samples = sum(leaf.samples for leaf in own)
        yield Candidate(name, heaviest_kernel(own), share * own_samples / samples, vector, own_samples)


def _functions(kernels: list[Kernel]) -> Iterator[Candidate]:
    working = sum(kernel.samples for kernel in kernels if kernel.kind != symbols.SPIN)
    for kernel in kernels:
        if kernel.is_function and kernel.kind not in NOT_ARITHMETIC and kernel.vector_share is not None:
            yield Candidate("", kernel, kernel.samples / working, kernel.vector_share, kernel.samples)
