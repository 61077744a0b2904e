"""Long -x files are read in batches, which must change nothing."""

import random

import pytest

from perfkit._vendor.perf_stat_parser import csv_bulk, parse

LABELS = ["msec;task-clock", ";cycles:u", ";cpu/event=0x3c,umask=1/", ";r11;user.slice", ";r22;;1.25%"]
INTERRUPTIONS = [
    "",
    "step 5",
    "x: Killed",
    "# started on today",
    "summary;5;;cs;1;100.00",
    "1.000000001;5;;cs;1;9.00",
]


@pytest.mark.parametrize("separator", [";", ",", "\t", " | "])
@pytest.mark.parametrize("scope", ["", "CPU{};", "S0-D0-C{};2;", "my thread-{};"])
def test_batches_give_what_single_lines_give(separator, scope, monkeypatch):
    draw, lines = random.Random(separator + scope), []
    for index in range(6000):
        value = draw.choice(["<not counted>", "12.50", "7,25", draw.randrange(2 ** draw.randrange(65))])
        start = f"{index // 4 + 2:16.9f};{scope.format(index % 12)}"
        lines.append(f"{start}{value};{draw.choice(LABELS)};{index};{draw.uniform(0, 100):.2f};1.5;GHz")
        if index % 7 == 0:
            lines.append(f"{start};;;;0.12;stalled cycles per insn")
    for interruption in INTERRUPTIONS:
        lines.insert(draw.randrange(len(lines)), interruption)
    text = "\n".join(lines).replace(";", separator) + "\n"
    batched = parse(text)
    monkeypatch.setattr(csv_bulk, "read_counts", lambda *_: None)
    assert batched == parse(text)
    assert len(batched.rows) == 6002
