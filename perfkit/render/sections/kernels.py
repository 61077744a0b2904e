"""Kernels: the native code that ran, by symbol, kind and library."""

from collections.abc import Iterator

from perfkit.analysis.kernels import LEAST_SAMPLES, classed_kernels, shares_by
from perfkit.analysis.metrics import metrics_of
from perfkit.analysis.units import counted, figure, percent
from perfkit.record.extras import KERNELS
from perfkit.record.run import Record
from perfkit.render.document import Cell, Facts, Paragraph, Section, Table

ORDER = 23
_BRIEF_ROWS = 6
_MOST_ROWS = 20
_LEAST_SHARE = 0.01


def sections(record: Record) -> Iterator[Section]:
    sampled, kernels = KERNELS.of(record), classed_kernels(record)
    if sampled is None:
        return
    samples = sum(symbol.samples for symbol in sampled.symbols)
    words = f"Shares of the CPU time of all threads: {counted(samples, 'sample')} of cpu-clock"
    words += f" in {counted(sampled.steps, 'extra step')}"
    if (latency_s := metrics_of(record).latency_s) and sampled.steps:
        words += f", which took {figure(sampled.seconds / sampled.steps / latency_s)}× the steady time"
    words += "."
    if sampled.user_only:
        words += " This user may not sample Linux, so its share is from the process's system time."
    if sum(kernel.samples for kernel in kernels) < LEAST_SAMPLES:
        words += " That is too few for any finding."
    if not kernels:
        yield Section("Kernels", [Paragraph(words, "muted")], anchor="kernels")
        return
    rows: list[list[str | Cell]] = [
        [kernel.symbol, kernel.library, kernel.kind, Cell(percent(kernel.share), bar=kernel.share)]
        for kernel in kernels[:_MOST_ROWS]
    ]
    table = Table(["Symbol", "Library", "Kind", "Share"], rows, "lllr", _BRIEF_ROWS)
    sums = Facts([(f"By {column}", _listed(shares_by(kernels, column))) for column in ("kind", "library")])
    yield Section("Kernels", [table, sums, Paragraph(words, "muted")], anchor="kernels")


def _listed(shares: list[tuple[str, float]]) -> str:
    return ", ".join(f"{name} {percent(share)}" for name, share in shares if share >= _LEAST_SHARE)
