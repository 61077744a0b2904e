"""Layouts of other versions of perf, and text that only resembles them."""

import pytest

from perfkit._vendor.perf_stat_parser import AmbiguousNumbers, NoCounts, ParseError, Row, parse

HEADER = " Performance counter stats for './run':\n\n"
FOOTER = "\n       1.500000000 seconds time elapsed\n"
CYCLES = "         1,234,567      cycles                    #    1.500 GHz\n"


def counted(event, value, **more):
    return Row(0, event, value, "counted", **more)


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("        12.345678 task-clock     #    0.9 CPUs utilized", counted("task-clock", 12.345678)),
        (
            "         1,234,567 cycles   #    3.1 GHz    [83.25%]",
            counted("cycles", 1234567, running_pct=83.25),
        ),
        ("               567 raw 0x1a8      [ 5.25%]", counted("raw 0x1a8", 567, running_pct=5.25)),
        (
            "   5.250000      cpu-clock:u (msec)   a/b #  1.0 CPUs",
            counted("cpu-clock:u", 5.25, unit="msec", cgroup="a/b"),
        ),
        ("             12.34 Joules power/energy-pkg/", counted("power/energy-pkg/", 12.34, unit="Joules")),
        ("             45.00 'C   temp_cpu", counted("temp_cpu", 45, unit="'C")),
        ("               567      cycles [cpu_core]", counted("cycles [cpu_core]", 567)),
        (
            "               567      armv8_cortex_a53/cpu_cycles/",
            counted("armv8_cortex_a53/cpu_cycles/", 567),
        ),
        ("               567      sched:sched_switch", counted("sched:sched_switch", 567)),
        ("               567      flops", counted("flops", 567)),
        ("               567      flops      my.slice", counted("flops", 567, cgroup="my.slice")),
        ("               567      cycles  <- too low", counted("cycles", 567)),
        ("         1'234'567      cycles", counted("cycles", 1234567)),
        ("       1,2345,6789      cycles", counted("cycles", 123456789)),
        ("S0-C1           2            567      cycles", counted("cycles", 567, scope="S0-C1")),
        ("S0-D0-L3-ID0   16        123 567      cycles", counted("cycles", 123567, scope="S0-D0-L3-ID0")),
        ("S0-D0-CLS4      2            567      cycles", counted("cycles", 567, scope="S0-D0-CLS4")),
        (
            "S0-D0-C1                     567      cpu/event=1,percore/",
            counted("cpu/event=1,percore/", 567, scope="S0-D0-C1"),
        ),
        ("   kworker/0:1-ev-17         567      flops", counted("flops", 567, scope="kworker/0:1-ev-17")),
        (
            "               567      instructions   #    1.10  insn per cycle\n"
            "                            #    0.30  stalled cycles per insn  ( +-  0.50% )  (66.00%)",
            counted("instructions", 567, running_pct=66.0, stddev_pct=0.5),
        ),
    ],
)
def test_human_line(line, row):
    output = parse(f"{HEADER}{line}\n{FOOTER}")
    assert (list(output.rows), output.warnings) == ([row], [])


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("12.345678,task-clock", counted("task-clock", 12.345678)),
        ("567,,cycles", counted("cycles", 567)),
        ("567;cycles;0.25%", counted("cycles", 567, stddev_pct=0.25)),
        ("CPU3,567,cycles,web", counted("cycles", 567, scope="CPU3", cgroup="web")),
        ("     1.000123456,567,,cycles", counted("cycles", 567, time_s=1.000123456)),
        ("<not supported>,cycles", Row(0, "cycles", None, "not supported")),
        ("567,,cycles,,100,50.00,,", counted("cycles", 567, running_pct=50.0)),
        ("567,,cycles,100,50.00,0.25%,,", counted("cycles", 567, running_pct=50.0, stddev_pct=0.25)),
        (
            "567,,flops,42,1,25%,100,50,00,,",
            counted("flops", 567, cgroup="42", running_pct=50.0, stddev_pct=1.25),
        ),
        ('567,,"cpu/event=1,umask=2/",9,50.00', counted("cpu/event=1,umask=2/", 567, running_pct=50.0)),
        ("567             cycles  1000    50.00   1.2     GHz", counted("cycles", 567, running_pct=50.0)),
        ("18446744073709551615;;cycles;1;100.00;;", counted("cycles", 2**64 - 1, running_pct=100.0)),
        (
            '{"cluster" : "S0-D0-CLS0", "counters" : 2, "counter-value" : "9223372036854775809,000000", '
            '"unit" : "", "event" : "cycles", "event-runtime" : 1, "pcnt-running" : 50,25, ',
            counted("cycles", 2**63 + 1, running_pct=50.25, scope="S0-D0-CLS0"),
        ),
    ],
)
def test_machine_line(line, row):
    output = parse(line + "\n")
    assert (list(output.rows), output.warnings) == ([row], [])


@pytest.mark.parametrize(
    "chatter",
    [
        "20 iterations",
        "100 cycles",
        "     11,689,512      parameters",
        "        3      files written",
        "50 done (50.00%)",
        "worker-1 500 items",
        "12 ms per_step",
        "1,3,224,224",
        "3,train,loss,100,0.25",
        "0.123456789 5 items",
        "0.123456789  5  items",
        "10 train 500 0.25",
        "3;ms;step;100;0.25",
        "2.5 seconds user",
    ],
)
@pytest.mark.parametrize("text", [HEADER + CYCLES * 2 + FOOTER, "5,,cycles,9,100.00,,\n" * 2])
def test_the_programs_output_is_no_count_wherever_it_falls(text, chatter):
    lines, clean = text.splitlines(keepends=True), parse(text)
    for at in range(len(lines) + (chatter != "2.5 seconds user")):
        mixed = parse("".join([*lines[:at], chatter + "\n", *lines[at:]]))
        assert (mixed.rows, mixed.runs) == (clean.rows, clean.runs), at


@pytest.mark.parametrize("text", ["20 iterations\n", "a,b\n1,cat\n", "Training\nwaited\n3 cycles\ndone\n"])
def test_other_text_has_no_counts(text):
    with pytest.raises(NoCounts):
        parse(text)


@pytest.mark.parametrize(
    "text", [CYCLES, CYCLES + FOOTER, HEADER + CYCLES, HEADER + CYCLES + "   55      bran\n"]
)
def test_a_partial_paste_gives_its_counts_and_a_warning(text):
    output = parse(text)
    assert list(output.rows) == [counted("cycles", 1234567)]
    assert output.warnings


@pytest.mark.parametrize(
    ("count", "metric"),
    [
        (
            "     1.000123456  5      cycles",
            "     1.000123456       TopdownL1      #     28.3 %  tma_retiring",
        ),
        (
            "     1.000123456 S0    2     5      cycles",
            "     1.000123456 S0    2     TopdownL1   #  28.3 %  tma_x",
        ),
        ("1.000123456,S0,2,5,,cycles,9,100.00,,", "1.000123456,S0,2,,,,,1.8,instructions  insn_per_cycle"),
        ("1.000123456\t5\t\tcycles\t9\t100.00", "1.000123456\t\t\t\t\t0.12\tstalled cycles per insn"),
        ("1.000123456 5  cycles 9 100.00", "1.000123456     20.00 frontend cycles idle"),
        ("5,,cycles,9,100.00,,", ",,,,20.00,frontend cycles idle"),
    ],
)
def test_a_line_with_only_a_metric_is_no_count(count, metric):
    output = parse(f"{count}\n{metric}\n")
    assert ([row.value for row in output.rows], output.warnings) == ([5], [])


def test_a_damaged_count_is_left_out_aloud():
    output = parse("5,,cycles,9,100.00,,\n 50%|##   | 1/27,,instructions,9,100.00,,\n")
    assert len(output.rows) == 1
    assert "Line 2" in output.warnings[0]


def test_intervals_that_start_again_are_a_new_run_and_a_short_last_one_is_reported():
    output = parse("".join(f"{time}.000000001,5,,cycles,9,100.00,,\n" for time in (1, 2, 1, 1, 2)))
    assert [row.run for row in output.rows] == [0, 0, 1, 1, 1]
    assert ["Run 1 is truncated" in warning for warning in output.warnings] == [True]


def test_a_run_of_other_events_is_not_the_summary_of_the_intervals_before_it():
    output = parse("     1.000123456       5      page-faults\n" + HEADER + CYCLES + FOOTER)
    assert [row.run for row in output.rows] == [0, 1]
    assert ([run.elapsed_s for run in output.runs], output.warnings) == ([None, 1.5], [])


def test_a_death_belongs_to_its_own_run():
    run = HEADER + CYCLES + FOOTER
    output = parse(f"{run}python3: Segmentation fault\n{run}{run}")
    assert [run.died for run in output.runs] == [None, "Segmentation fault", None]


def test_a_lone_number_with_two_readings_needs_the_option():
    text = "\n             2.132      page-faults\n"
    with pytest.raises(AmbiguousNumbers, match=r"Line 2: 2\.132"):
        parse(text)
    assert parse(text, decimal=",").rows[0].value == 2132
    assert parse(text, decimal=".").rows[0].value == 2.132
    with pytest.raises(ParseError, match="decimal mark"):
        parse(text, decimal=";")


def test_under_perfs_header_such_a_number_is_whole_and_a_warning_says_so():
    output = parse(HEADER + "             2.132      page-faults\n")
    assert output.rows[0].value == 2132
    assert "ambiguous" in output.warnings[0]


def test_a_fraction_of_a_count_is_never_returned_unasked():
    with pytest.raises(AmbiguousNumbers):
        parse(HEADER + "             2.132      page-faults\n" + FOOTER)


def test_each_run_has_its_own_locale():
    english = HEADER + "             2,132      page-faults\n" + FOOTER
    german = english.translate(str.maketrans(".,", ",."))
    assert [row.value for row in parse(english + german + english).rows] == [2132] * 3
    overruled = parse(german, decimal=".")
    assert overruled.rows[0].value == 2132
    assert "plainly uses the other" in overruled.warnings[0]


@pytest.mark.parametrize(
    "piece", ["1", "1,", " ", "a-1 ", "> ", "\x1b[", "`", '"counter-value" : ', "1;2.00", "$ "]
)
@pytest.mark.parametrize("length", [2000, 1_000_000])
def test_long_lines_are_passed_over(piece, length):
    line = "1" + piece * (length // len(piece))
    assert len(parse(f"{line}\n{HEADER}{line}\n{CYCLES}{FOOTER}").rows) == 1


def test_warnings_are_bounded():
    assert len(parse(HEADER + CYCLES + "20 iterations\n" * 1000 + FOOTER).warnings) == 21
