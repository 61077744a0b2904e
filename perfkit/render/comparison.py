"""The report of `perfkit compare`: verdicts, what else differs, and what moved."""

import dataclasses
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from perfkit.analysis.comparison import Comparison, Pair, row_of
from perfkit.analysis.differences import differences
from perfkit.analysis.intervals import LEAST_PROCESSES, Estimate, centre, processes_to_decide
from perfkit.analysis.pools import Pool
from perfkit.analysis.traits import label, varying
from perfkit.analysis.units import MISSING, counted, duration, listed
from perfkit.record.reproduce import command_line
from perfkit.render.document import Block, Cell, Code, Document, Facts, Paragraph, Section, Table, Tone
from perfkit.render.moved import moved_sections, ratio_text

_TONES: dict[str, Tone] = {"faster": "good", "slower": "bad", "equivalent": "", "inconclusive": "muted"}
_MOST_EXPLAINED = 3  # in the terminal; HTML explains every pair
_MOST_COMMANDS = 2


def comparison_document(comparison: Comparison, a_name: str = "A", b_name: str = "B") -> Document:
    pairs = comparison.pairs
    sections = _one_pair(pairs[0], comparison) if len(pairs) == 1 else _many_pairs(comparison)
    return Document(
        pairs[0].title if len(pairs) == 1 else counted(len(pairs), "comparison"),
        f"A is {a_name}; B is {b_name}",
        [*sections, *_left_out(comparison)],
        rows=[row_of(pair) for pair in pairs],
    )


def _one_pair(pair: Pair, comparison: Comparison) -> Iterator[Section]:
    yield Section("Verdict", [*_verdict(pair, comparison.equivalence_pct), *_to_decide([pair], comparison)])
    yield from _differences(differences(pair.a, pair.b))
    yield from moved_sections(pair)


def _many_pairs(comparison: Comparison) -> Iterator[Section]:
    pairs = comparison.pairs
    rows: list[list[str | Cell]] = [
        [
            Cell(pair.title, link=f"pair-{number}"),
            _latency(pair.a),
            _latency(pair.b),
            ratio_text(pair.estimate.ratio),
            _interval(pair.estimate),
            Cell(_word(pair), "bad" if pair.output_difference or pair.broke else _TONES[pair.verdict]),
        ]
        for number, pair in enumerate(pairs, 1)
    ]
    table = Table(["Case", "A", "B", "B/A", "95% interval", "Verdict"], rows, "lrrrrl")
    yield Section("Verdicts", [table, Paragraph(_tally(pairs)), *_to_decide(pairs, comparison)])
    if doubted := [
        [pair.title, side, ", ".join(pool.doubts)]
        for pair in pairs
        for side, pool in (("A", pair.a), ("B", pair.b))
        if pool.doubts
    ]:
        yield Section("Times in doubt", [Table(["Case", "Side", "From"], doubted, "lll", brief_rows=20)])
    each = [differences(pair.a, pair.b) for pair in pairs]
    times = Counter(difference for found in each for difference in found)
    everywhere = [difference for difference, count in times.items() if count == len(pairs)]
    yield from _differences(everywhere, "What else differs, in every case")
    notable = sorted((pair for pair in pairs if _importance(pair)), key=_importance, reverse=True)
    explained = {id(pair) for pair in notable[:_MOST_EXPLAINED]}
    particular: list[list[str | Cell]] = [
        [pair.title, *difference]
        for pair, found in zip(pairs, each, strict=True)
        for difference in found
        if times[difference] < len(pairs)
    ]
    if particular:
        yield Section("What else differs, in some", [Table(["Case", "", "A", "B"], particular, "llll", 20)])
    for number, pair in enumerate(pairs, 1):
        blocks = _verdict(pair, comparison.equivalence_pct)
        for section in moved_sections(pair):
            blocks += section.blocks
        shown = id(pair) in explained
        yield Section(pair.title, blocks, brief=shown, folded=not shown, anchor=f"pair-{number}")


def _importance(pair: Pair) -> float:
    ratio = pair.estimate.ratio or 1
    moved = max(ratio, 1 / ratio) if pair.verdict in ("faster", "slower") else 0
    return moved + (1000 if pair.broke or pair.output_difference else 0)


def _tally(pairs: Sequence[Pair]) -> str:
    verdicts = ", ".join(f"{count} {word}" for word, count in Counter(map(_word, pairs)).most_common())
    ratios = [pair.estimate.ratio for pair in pairs if pair.estimate.ratio]
    if len(ratios) < 2:
        return f"{verdicts}."
    mean = ratio_text(statistics.geometric_mean(ratios))
    return f"{verdicts}. The geometric mean of {counted(len(ratios), 'ratio')} is {mean}."


def _word(pair: Pair) -> str:
    return f"{pair.verdict}, but different" if pair.output_difference else pair.verdict


def _latency(pool: Pool) -> str:
    if pool.measured:
        return duration(centre(pool.latencies_s))
    return "no time" if pool.status == "ok" else pool.status


def _interval(found: Estimate) -> str:
    return MISSING if found.low is None else f"{ratio_text(found.low)} to {ratio_text(found.high)}"


def _verdict(pair: Pair, equivalence_pct: float) -> list[Block]:
    a, b, found = pair.a, pair.b, pair.estimate
    facts = [
        (
            side,
            f"{_latency(pool)}, {counted(len(pool.latencies_s), 'process')}" if pool.measured else _why(pool),
        )
        for side, pool in (("A", a), ("B", b))
    ]
    if found.ratio is not None:
        interval = "" if found.low is None else f", 95% interval {_interval(found)}"
        facts.append(("Ratio B/A", ratio_text(found.ratio) + interval))
    tone = "bad" if pair.output_difference else _TONES[pair.verdict]
    blocks: list[Block] = [Paragraph(f"{_word(pair)}: {_meaning(pair, equivalence_pct)}", tone), Facts(facts)]
    if pair.output_difference:
        blocks.append(Paragraph(f"{pair.output_difference} `perfkit check` finds where they part.", "bad"))
    blocks += [
        Paragraph(f"{side}'s time is in doubt, from {listed(pool.doubts)}. Its own report says more.", "bad")
        for side, pool in (("A", a), ("B", b))
        if pool.doubts
    ]
    if pair.broke and b.measured:
        blocks.append(Paragraph(f"B's latest run is left out: {_why(b)}", "bad"))
    ours, theirs = a.record.built, b.record.built
    if found.ratio and ours.unit == theirs.unit and 0 < ours.items_per_step != theirs.items_per_step > 0:
        per_item = ratio_text(found.ratio * ours.items_per_step / theirs.items_per_step)
        sizes = f"{ours.items_per_step:g} in A and {theirs.items_per_step:g} in B"
        blocks.append(Paragraph(f"The items in a step are {sizes}. Per item, the ratio is {per_item}."))
    return blocks


def _why(pool: Pool) -> str:
    record = pool.records[-1]
    return f"{record.status}: {record.failure.message}" if record.failure else "it holds no time"


def _meaning(pair: Pair, equivalence_pct: float) -> str:
    ratio = pair.estimate.ratio
    if ratio is None:
        return "there is no ratio without a time from both sides."
    if pair.estimate.low is None:
        return f"a verdict needs at least {LEAST_PROCESSES} processes a side."
    if pair.verdict == "equivalent":
        return f"B is within ±{equivalence_pct:g}% of A."
    if pair.verdict == "inconclusive":
        return f"the interval holds 1, and reaches beyond ±{equivalence_pct:g}%."
    return f"B takes {abs(ratio - 1):,.1%} {'more' if ratio > 1 else 'less'} time than A."


def _to_decide(pairs: Sequence[Pair], comparison: Comparison) -> list[Block]:
    undecided = [pair for pair in pairs if pair.verdict == "inconclusive" and pair.estimate.ratio]
    if not undecided:
        return []
    needs = [
        processes_to_decide(pair.a.latencies_s, pair.b.latencies_s, comparison.equivalence_pct)
        for pair in undecided
    ]
    reachable = [(pair, need) for pair, need in zip(undecided, needs, strict=True) if need]
    if not reachable:
        advice = "Quiet the machine, pin the workload with --cpus, or widen --equivalence."
        return [Paragraph(f"At this noise, even 100 processes a side would not decide. {advice}")]
    lines = [
        _measure_again(pool, need, folder)
        for pair, need in reachable[:_MOST_COMMANDS]
        for pool, folder in ((pair.a, "a"), (pair.b, "b"))
    ]
    words = "To decide, measure each side again as it was set up:"
    if len(reachable) > _MOST_COMMANDS:
        most = max(need for _, need in reachable)
        words = f"To decide, run both sweeps again with -r {most}; or case by case, like these:"
    return [Paragraph(words), Code("\n".join([*lines, "perfkit compare reports/a reports/b"]))]


def _measure_again(pool: Pool, processes: int, folder: str) -> str:
    case = pool.record.case
    if case.kind == "import":
        return f"perfkit stat --out reports/{folder} -r {processes} -- {case.workload}"
    line = command_line(case, dataclasses.replace(pool.record.method, repeat=processes))
    # A record holds the home folder as ~, which the shell expands only outside quotes.
    line = re.sub(r"'(~/[\w./+-]*)'", r"\1", line)
    head, dashes, command = line.partition(" -- ")
    return f"{head} --out reports/{folder}{dashes}{command}"


def _differences(
    found: Sequence[tuple[str, str, str]], title: str = "What else differs"
) -> Iterator[Section]:
    if found:
        yield Section(title, [Table(["", "A", "B"], found, "lll")])


def _left_out(comparison: Comparison) -> Iterator[Section]:
    blocks: list[Block] = []
    alone = [("A", pool) for pool in comparison.only_a] + [("B", pool) for pool in comparison.only_b]
    if alone:
        every = [pool for _, pool in alone] + [pair.a for pair in comparison.pairs]
        names = dict.fromkeys(["workload", *varying([pool.asked for pool in every])])
        rows = [[label(pool.asked, [n for n in names if n in pool.asked]), side] for side, pool in alone]
        blocks.append(Table(["Case with no partner", "Only in"], rows, "ll", brief_rows=10))
    if replaced := sum(len(pool.records) for pool in comparison.replaced):
        reason = "the same side has a later run of the case, with another workload or torch build"
        blocks.append(Paragraph(f"{counted(replaced, 'older run')}: {reason}."))
    if comparison.shared_runs:
        rule = "Such a run counts only for a side that has no other."
        blocks.append(
            Paragraph(f"Both sides hold {counted(comparison.shared_runs, 'run')} in common. {rule}")
        )
    if blocks:
        yield Section("Left out", blocks)
