"""What to port first."""

from collections.abc import Iterator

from perfkit.analysis.kernels import MOSTLY_SCALAR
from perfkit.analysis.porting import benchmark_line, candidates
from perfkit.analysis.units import percent
from perfkit.record.run import Record
from perfkit.render.document import Block, Cell, Code, Paragraph, Section, Table

ORDER = 15
_BRIEF_ROWS = 5
_MOST_ROWS = 12


def sections(record: Record) -> Iterator[Section]:
    if not (ranked := candidates(record)[:_MOST_ROWS]):
        return
    rows: list[list[str | Cell]] = [
        [
            each.operator,
            each.kernel.symbol,
            Cell(percent(each.share), bar=each.share),
            Cell(percent(each.vector_share), "bad" if each.is_scalar else "good"),
            f"{each.samples:,}",
            percent(each.gain),
        ]
        for each in ranked
    ]
    first = 0 if ranked[0].operator else 1
    columns = ["Operator", "Kernel", "Share", "Vector", "Samples", "Gain"]
    table = Table(columns[first:], [row[first:] for row in rows], "llrrrr"[first:], _BRIEF_ROWS)
    scalar = [each for each in ranked if each.is_scalar]
    words = (
        f"Code that is still scalar (under {percent(MOSTLY_SCALAR)} vector) comes first, and takes "
        f"{percent(sum(each.share for each in scalar))} of the time."
        if scalar
        else "All of these use vectors already."
    )
    words += " Gain is the most time that could be saved: all that its scalar instructions take."
    blocks: list[Block] = [table, Paragraph(words, "muted")]
    if lines := list(filter(None, (benchmark_line(record, each.operator) for each in ranked))):
        blocks += [Paragraph("To benchmark one alone:", "muted"), Code("\n".join(lines[:_BRIEF_ROWS]))]
        blocks += [Code("\n".join(lines[_BRIEF_ROWS:]), "The others")] if lines[_BRIEF_ROWS:] else []
    yield Section("What to port first", blocks, anchor="porting")
