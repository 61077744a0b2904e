"""The hottest loop of each of the heaviest kernels, instruction by instruction."""

import re
from collections.abc import Iterator, Sequence

from perfkit.analysis import symbols
from perfkit.analysis.kernels import Kernel, sampled
from perfkit.analysis.units import counted, percent
from perfkit.analysis.vectors import vector_extension
from perfkit.disassembly import DIALECTS, Disassembler, Instruction, find_disassembler
from perfkit.record.profile import Excerpt
from perfkit.record.run import Record
from perfkit.render.document import Block, Code, Paragraph, Section

ORDER = 24
_MOST_LOOPS = 6
_MOST_LINES = 200
_LEAST_SHARE = 0.01
_LONGEST_HEX = 20_000


def sections(record: Record) -> Iterator[Section]:
    found = sampled(record)
    excerpts = [
        (kernel, excerpt)
        for excerpt in (found.recorded.excerpts if found else ())
        if found and 0 <= excerpt.symbol < len(found.numbered) and _is_hex(excerpt.code)
        if (kernel := found.numbered[excerpt.symbol]).share >= _LEAST_SHARE
        and kernel.kind not in (symbols.SPIN, symbols.PYTHON)
    ][:_MOST_LOOPS]
    arch = record.machine.arch
    dialect = DIALECTS.get(f"{arch} with {vector_extension(record)}", DIALECTS.get(arch))
    if not (excerpts and dialect):
        return
    if (disassembler := find_disassembler(dialect)) is None:
        text = (
            "The record holds the hottest loops, but no disassembler here lists this CPU's code rightly. "
            f"Install {dialect.install}, and run `perfkit report` on the record, here or on another machine."
        )
        yield Section("Hottest loops", [Paragraph(text, "muted")], anchor="loops")
        return
    note = (
        f"Listed by {disassembler.program}, with each instruction's samples on the left. On a "
        "real core a sample "
        "lands a few instructions late, so judge the loop, and not one line of it."
    )
    loops = [_loop(disassembler, kernel, excerpt) for kernel, excerpt in excerpts]
    yield Section("Hottest loops", [*loops, Paragraph(note, "muted")], brief=False, anchor="loops")


def _is_hex(text: str) -> bool:
    return len(text) <= _LONGEST_HEX and re.fullmatch("([0-9a-f]{2})+", text) is not None


def _loop(disassembler: Disassembler, kernel: Kernel, excerpt: Excerpt) -> Block:
    listing = disassembler.listing(bytes.fromhex(excerpt.code))
    hits = dict(zip(excerpt.offsets, excerpt.samples, strict=False))
    # Data among the instructions can put a disassembler out of step with them.
    if not hits or not hits.keys() <= {each.address for each in listing}:
        text = (
            f"{kernel.label} is not listed: what {disassembler.program} made of it does not fit its samples."
        )
        return Paragraph(text, "bad")
    lines, what = _hottest(listing, hits)
    inside = sum(hits.get(each.address, 0) for each in lines)
    summary = (
        f"{kernel.label}: {what} of {counted(len(lines), 'instruction')}, with {inside:,} of its "
        f"{counted(kernel.samples, 'sample')} ({percent(kernel.share)} of all)"
    )
    if unknown := sum(not each.known for each in lines):
        summary += f". {disassembler.program} does not know {unknown:,} of the instructions: try a newer one"
    drawn = [
        f"{hits.get(each.address) or '':>5}  {excerpt.address + each.address:x}  "
        + each.text.replace("{}", f"{excerpt.address + (each.target or 0):x}")
        for each in lines[:_MOST_LINES]
    ]
    more = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    return Code("\n".join(drawn + more), summary)


def _hottest(listing: Sequence[Instruction], hits: dict[int, int]) -> tuple[list[Instruction], str]:
    """The shortest loop that has over half as many samples as the fullest, which is usually the innermost."""
    loops = {
        (each.target, each.address): sum(n for at, n in hits.items() if each.target <= at <= each.address)
        for each in listing
        if each.target is not None and each.target <= each.address and _comes_round(listing, each)
    }
    fullest = max(loops.values(), default=0)
    if 4 * fullest >= sum(hits.values()) > 0:
        full = (span for span, samples in loops.items() if 2 * samples > fullest)
        (first, last), what = min(full, key=lambda span: span[1] - span[0]), "a loop"
    else:
        first, last, what = min(hits), max(hits), "no hot loop, but a stretch"
    return [each for each in listing if first <= each.address <= last], what


def _comes_round(listing: Sequence[Instruction], branch: Instruction) -> bool:
    """A branch backwards may only lead to the function's end, which a compiler can put anywhere."""
    reached, flows = {branch.target}, False
    for each in listing:
        flows = flows or each.address in reached
        if each.address == branch.address:
            break
        if flows:
            reached.add(each.target)
            flows = each.falls_through
    return flows
