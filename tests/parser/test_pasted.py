"""perf's output behind a log's prefixes, wrapped, or printed by simpleperf."""

import json
import textwrap

import pytest

from perfkit._vendor.perf_stat_parser import NoCounts, parse


def line(value, unit, event, metric="", tail=""):
    return f"{value:>18} {unit:4} {event:32}{f' # {metric}' if metric else '':37}{tail}"


HUMAN = "\n".join(
    [
        "",
        " Performance counter stats for './bench --size 3' (4 runs):",
        "",
        line("812.25", "msec", "task-clock", "   0.990 CPUs utilized", "  ( +-  0.31% )"),
        line("1,377", "", "page-faults", "   1.695 K/sec"),
        line("1,299,600,000", "", "cycles", "   1.600 GHz", "  ( +-  0.20% )  (49.87%)"),
        line("909,720,000", "", "instructions", "   0.70  insn per cycle", "  (75.02%)"),
        line("<not counted>", "", "branches", "", "  (0.00%)"),
        line("41,007", "", "vendor_stall", "", "  (25.11%)"),
        line("77", "", "plain_event"),
        "",
        "       0.820454545 seconds time elapsed",
        "",
    ]
)
CSV = (
    "812.25,msec,task-clock,812250000,100.00,0.99,CPUs utilized\n1299600000,,cycles,405000000,49.87,1.6,GHz\n"
)
JSON = '{"counter-value" : "1377.000000", "unit" : "", "event" : "page-faults", "pcnt-running" : 100.00}\n'
KNOWN_PREFIXES = [
    "> > ",
    "[2031-01-09 23:59:{n:02}.500] ",
    "[{n:5}.250000] ",
    "[2031-01-09T23:59:{n:02}.500Z] ",
    "2031-01-09T23:59:{n:02}.1234567Z ",
    "2031-01-09T23:59:{n:02}.123456789+08:00 stderr F ",
    "2031-01-09T23:59:{n:02}.123456Z 01E ",
    "2031-01-09T23:59:{n:02}+0100 k1 bench.sh[40{n}]: ",
    "2031-01-09 23:59:{n:02},123 - INFO - ",
    "Jan  9 23:59:{n:02} k1 bench.sh[40]: ",
    "01-09 23:59:{n:02}.123  400  401 I bench   : ",
    "23:59:{n:02}  ",
    "bench-1  | ",
    "[pod/bench-7d9f/main] 2031-01-09T23:59:{n:02}Z ",
    "#12 {n}.345 ",
    "riscv\tRun perf\t2031-01-09T23:59:{n:02}.1234567Z ",
    "> [23:59:{n:02}] ",
]
OTHER_PREFIXES = [
    "{n:6}\t",
    "0: ",
    "remote: ",
    "JD> ",
    "| ",
    "# ",
    "board (out) {n} :: ",
    "\x1b[36mk1 |\x1b[0m ",
]


def prefixed(text, prefix):
    return "".join(
        f"{prefix.format(n=n)}{each}".rstrip() + "\n" for n, each in enumerate(text.splitlines(), 5)
    )


def test_the_clean_text():
    output = parse(HUMAN)
    assert [row.value for row in output.rows] == [812.25, 1377, 1299600000, 909720000, None, 41007, 77]
    assert [row.running_pct for row in output.rows] == [None, None, 49.87, 75.02, 0, 25.11, None]
    assert not output.warnings


@pytest.mark.parametrize("prefix", KNOWN_PREFIXES + OTHER_PREFIXES)
def test_any_prefix_is_taken_off_the_default_form(prefix):
    assert parse(prefixed(HUMAN * 2, prefix)) == parse(HUMAN * 2)


@pytest.mark.parametrize("prefix", KNOWN_PREFIXES)
def test_known_prefixes_are_taken_off_the_other_forms(prefix):
    for text in (CSV, JSON):
        assert parse(prefixed(text, prefix)) == parse(text)


def test_dockers_own_log_file():
    text = "".join(json.dumps({"log": each}, separators=",:") + "\n" for each in HUMAN.splitlines(True))
    assert parse(text) == parse(HUMAN)


def test_an_unended_line_before_the_header_is_no_prefix():
    assert parse("77" + HUMAN[1:]) == parse(HUMAN)


@pytest.mark.parametrize("trimmed", [False, True])
def test_lines_that_a_terminal_broke(trimmed):
    for width in range(62, 120):
        pieces = [
            each[at : at + width] for each in HUMAN.splitlines() for at in range(0, len(each) or 1, width)
        ]
        output = parse("".join((piece.rstrip() if trimmed else piece) + "\n" for piece in pieces))
        assert (output.rows, output.runs) == parse(HUMAN)[:2], width


def test_lines_that_a_mail_program_broke():
    for width in range(62, 120):
        text = "".join(
            textwrap.fill(each, width, break_on_hyphens=False) + "\n" for each in HUMAN.splitlines()
        )
        assert parse(prefixed(text, "> "))[:2] == parse(HUMAN)[:2], width


def test_a_programs_percentage_is_no_running_share():
    text = HUMAN.replace("\n     1,299", "\nAccuracy: 19/20 (95.00%)\n     1,299")
    assert parse(text).rows == parse(HUMAN).rows


def test_a_share_with_no_count_is_told():
    assert "running share" in parse(HUMAN.replace("(49.87%)", "(49.87%)\n   (12.00%)")).warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "Performance counter statistics:\n\n#    count  event_name   # count / runtime\n"
        "  1,500,250  cpu-cycles   # 1.2 GHz\n  1.250000(ms)  task-clock   # 0.5 cpus used\n\n"
        "Total test time: 0.002500 seconds.\n",
        "Performance counter statistics,\n1500250,cpu-cycles,1.2,GHz,\n"
        "1.250000(ms),task-clock,0.5,cpus used,\n"
        "Total test time,0.002500,seconds,\n",
    ],
)
def test_simpleperf(text):
    output = parse(text)
    assert [row[1:5] for row in output.rows] == [
        ("cpu-cycles", 1500250, "counted", None),
        ("task-clock", 1.25, "counted", "msec"),
    ]
    assert (output.runs[0].elapsed_s, output.runs[0].command, output.warnings) == (0.0025, None, [])
    assert parse(prefixed(text, "[23:59:{n:02}] ")) == output


@pytest.mark.parametrize(
    ("columns", "scope"), [("", None), ("3  ", "CPU3"), ("Render Thread  410  412  ", "Render Thread-412")]
)
def test_simpleperfs_scopes_and_shares(columns, scope):
    output = parse(
        f"Performance counter statistics:\n\n  {columns}7,100  raw-l1d-cache:u  # 3.1% miss rate  (50%)\n\n"
        "Total test time: 1.000000 seconds.\n"
    )
    assert [(row.event, row.value, row.running_pct, row.scope) for row in output.rows] == [
        ("raw-l1d-cache:u", 7100, 50, scope)
    ]
    assert "does not scale" in output.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("retiring;bad speculation;frontend bound;backend bound;\n30.5;9.5;20.0;40.0;\n", "only metrics"),
        (" time,%  tma_retiring,%  tma_backend_bound,\n1.000100200,30.5,40.0,\n", "only metrics"),
        ("GHz,insn per cycle,branch-misses of all branches,\n1.6,0.70,2.10,\n", "only metrics"),
        ('{"GHz" : "1.6", "insn per cycle" : "0.70"}\n', "only metrics"),
        ("alpha says   1,377      page-faults\n", "other text before it"),
        ("alpha says 1299600000,,cycles,405000000,49.87,1.6,GHz\n", "other text before it"),
        ("The clock is 1.6 GHz\n", "does not look like"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(NoCounts, match=cause):
        parse(text)
