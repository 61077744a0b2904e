"""Whatever perf could print is read back exactly, and nothing else makes the parser crash."""

import contextlib
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from perfkit._vendor.perf_stat_parser import ParseError, Row, parse

seeded = settings(derandomize=True, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck))

# The grouping mark, the decimal mark, and the size of each group after the lowest three digits.
LOCALES = [
    ("", ".", 3),
    ("", ",", 3),
    (",", ".", 3),
    (".", ",", 3),
    ("\u202f", ",", 3),
    ("’", ".", 3),
    (",", ".", 2),
]
EVENTS = ["cycles:u", "cpu_atom/cycles/", "cpu/event=0x3c,umask=1/k", "r8000000000000005", "fma", "a.b_c"]
SCOPES = [None, "CPU12", "S0-D0-C3", "S1", "N0", "pt worker-2-4711"]
TEXTS = [path.read_bytes().decode() for path in sorted((Path(__file__).parent / "cases").glob("*.txt"))]

percentages = st.integers(1, 10000).map(lambda hundredths: hundredths / 100)


@st.composite
def runs(draw):
    shared = {
        "scope": draw(st.sampled_from(SCOPES)),
        "cgroup": draw(st.sampled_from([None, "/", "user.slice/a"])),
        "time_s": draw(st.sampled_from([None, 12.000345678])),
        "stddev_pct": draw(st.none() | percentages),
    }
    rows = [Row(0, "task-clock", draw(st.integers(0, 10**9)) / 100, "counted", "msec", 100.0, **shared)]
    for event in draw(st.lists(st.sampled_from(EVENTS), max_size=5)):
        value = draw(st.none() | st.integers(0, 10**6) | st.integers(0, 2**64))
        status = "counted" if value is not None else draw(st.sampled_from(["not counted", "not supported"]))
        rows.append(Row(0, event, value, status, None, draw(percentages), **shared))
    return rows


def number(value, locale, grouped=False):
    group, decimal, size = locale
    whole, _, fraction = (f"{value:.2f}" if isinstance(value, float) else str(value)).partition(".")
    parts, whole = [whole[-3:]], whole[:-3]
    while whole:
        parts, whole = [whole[-size:], *parts], whole[:-size]
    return (group if grouped else "").join(parts) + (fraction and decimal + fraction)


def value_of(row, locale, grouped=False):
    return f"<{row.status}>" if row.value is None else number(row.value, locale, grouped)


def prefix(row):
    time = [f"{row.time_s:16.9f}"] if row.time_s else []
    return time + ([row.scope, "4"] if (row.scope or " ")[0] in "SN" else [row.scope] if row.scope else [])


@seeded
@given(runs(), st.sampled_from(LOCALES))
def test_the_human_form_round_trips(rows, locale):
    lines = [] if rows[0].time_s else [" Performance counter stats for 'x':"]
    for row in rows:
        label = f"{value_of(row, locale, True):>18} {row.unit or '':4} {row.event:32} {row.cgroup or ''}"
        spread = f"( +-{number(row.stddev_pct, locale):>6}% )" if row.stddev_pct else ""
        lines.append(" ".join([*prefix(row), label, spread, f" ({number(row.running_pct, locale)}%)"]))
    lines += [] if rows[0].time_s else [f"{number(1.5, locale)} seconds time elapsed"]
    output = parse("\n".join(lines) + "\n")
    assert (list(output.rows), output.warnings) == (rows, [])


@seeded
@given(runs(), st.sampled_from(LOCALES), st.sampled_from([",", ";", "\t", " ", "|", "@@", ", ", "#"]))
def test_the_csv_form_round_trips(rows, locale, separator):
    text = ""
    for row in rows:
        fields = [*prefix(row), value_of(row, locale), row.unit or "", row.event]
        fields += [row.cgroup] if row.cgroup else []
        fields += [number(row.stddev_pct, locale) + "%"] if row.stddev_pct else []
        text += separator.join([*fields, "1234", number(row.running_pct, locale), "1.25", "GHz"]) + "\n"
    output = parse(text)
    assert (list(output.rows), output.warnings) == (rows, [])


@seeded
@given(st.sampled_from(TEXTS), st.sampled_from(TEXTS), st.integers(0, 1500), st.integers(0, 1500), st.text())
def test_spliced_text_gives_rows_or_a_parse_error(first, second, end, start, between):
    with contextlib.suppress(ParseError):
        output = parse(first[:end] + between + second[start:])
        assert output.rows
        for row in output.rows:
            assert (row.value is not None) == (row.status == "counted")
            assert row.run < len(output.runs)
