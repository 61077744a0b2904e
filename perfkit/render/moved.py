"""The tables that explain a comparison: which phases, counters and operators moved."""

from collections.abc import Iterator, Sequence

from perfkit.analysis.changes import Change, counter_changes, operator_changes, phase_changes
from perfkit.analysis.comparison import Pair
from perfkit.analysis.units import MISSING, duration, figure, memory, scaled
from perfkit.render.document import Cell, Paragraph, Section, Table

_SECONDS = {"s": 1, "msec": 1e-3, "ms": 1e-3, "ns": 1e-9}
_NOISE_PCT = 2.0
_BRIEF_OPERATORS = 8
_HTML_OPERATORS = 30


def ratio_text(ratio: float | None) -> str:
    """Near 1, three digits would hide the difference that the verdict rests on."""
    return f"{ratio:.3f}" if ratio is not None and 0.1 <= ratio < 10 else figure(ratio)


def moved_sections(pair: Pair) -> Iterator[Section]:
    if phases := phase_changes(pair.a, pair.b):
        yield Section("Phases", [_table("Phase", phases)])
    if counters := counter_changes(pair.a, pair.b):
        heading = "Event" if pair.a.kind in ("command", "import") else "Event, per step"
        yield Section("Counters", [_table(heading, counters)])
    if operators := operator_changes(pair.a, pair.b)[:_HTML_OPERATORS]:
        rows = [
            [
                change.name,
                _called(change.a),
                _called(change.b),
                _moved_by(change),
                ratio_text(change.estimate.ratio),
            ]
            for change in operators
        ]
        table = Table(["Operator, per step", "A", "B", "B-A", "B/A"], rows, brief_rows=_BRIEF_OPERATORS)
        note = "Operators are timed in one process of a run, so take small moves for noise."
        yield Section("Operators", [table, Paragraph(note, "muted")])


def _table(heading: str, changes: Sequence[Change]) -> Table:
    rows: list[list[str | Cell]] = [
        [
            change.name,
            _value(change.a, change.unit),
            _value(change.b, change.unit),
            ratio_text(change.estimate.ratio),
            {"slower": "up", "faster": "down"}.get(change.estimate.verdict(_NOISE_PCT), ""),
        ]
        for change in changes
    ]
    if all(change.estimate.low is None for change in changes):
        return Table([heading, "A", "B", "B/A"], [row[:-1] for row in rows])
    return Table([heading, "A", "B", "B/A", "Beyond noise"], rows, "lrrrl")


def _value(value: float | None, unit: str) -> str:
    if value is None:
        return MISSING
    if unit in _SECONDS:
        return duration(value * _SECONDS[unit])
    return memory(value) if unit == "bytes" else f"{scaled(value)} {unit}".strip()


def _called(seconds: float | None) -> str:
    return "not called" if seconds is None else duration(seconds)


def _moved_by(change: Change) -> str:
    seconds = (change.b or 0) - (change.a or 0)
    return f"{'+' if seconds > 0 else ''}{duration(seconds)}"
