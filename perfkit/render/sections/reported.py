"""What a command printed about itself, kept apart from what perfkit measured."""

from collections.abc import Iterator

from perfkit.record.run import Record
from perfkit.render.document import Paragraph, Section, Table

ORDER = 60
_MOST_ROWS = 200


def sections(record: Record) -> Iterator[Section]:
    rows = [
        [
            figure.source,
            f"{figure.subject} {figure.metric}".strip(),
            f"{figure.value:.12g} {figure.unit}".strip(),
        ]
        for process in record.processes
        for figure in process.reported
    ]
    if rows:
        caveat = "These are the command's own claims. perfkit did not measure them."
        if any("first batch" in row[1] for row in rows):
            caveat += " TorchBench's time to first batch is its constructor's: no import and no batch."
        table = Table(["Form", "Figure", "Value"], rows[:_MOST_ROWS], "llr", brief_rows=12)
        yield Section("Printed by the command", [table, Paragraph(caveat, "muted")])
