"""The installed perf's own output, in every form."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from perfkit._vendor.perf_stat_parser import NoCounts, parse

EVENTS = ["task-clock", "page-faults", "software/config=2,config1=0/"]  # the last is page-faults again
FORMS = {
    "human": [],
    "json": ["-j"],
    **{f"csv {sep!r}": ["-x", sep] for sep in (",", ";", "\t", " ", "|", "::", ", ", " | ", "SEP", ":")},
}
MAIN_FORMS = ["human", "json", "csv ','", "csv ' '"]
LOCALES = ["de_DE", "fr_FR", "de_CH", "en_IN", "en_US", "ps_AF"]
PAGES = 3000
TOUCH_PAGES = [
    sys.executable,
    "-Sc",
    f"import mmap\nm = mmap.mmap(-1, {PAGES} * mmap.PAGESIZE)\nm[::mmap.PAGESIZE] = bytes({PAGES})",
]


def perf_text(*arguments, **environment):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    done = subprocess.run(
        ["perf", "stat", "-e", ",".join(EVENTS), *arguments],
        env={**os.environ, "LC_ALL": "C", **environment},
        capture_output=True,
        timeout=120,
    )
    text = done.stderr.decode(errors="replace")
    if re.search("perf_event_paranoid|unknown (switch|option)|not found for kernel", text):
        pytest.skip(f"this perf, or this user, cannot run {arguments}")
    return text


def assert_whole(output, text):
    assert len(output.rows) == len(re.findall("task-clock|page-faults|software/", text))
    assert {re.sub(r":?u$", "", row.event) for row in output.rows} == set(EVENTS)
    assert output.warnings == []


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_pages_touched(form):
    text = perf_text(*FORMS[form], *TOUCH_PAGES)
    output = parse(text)
    assert_whole(output, text)
    _, faults, raw_faults = output.rows
    assert PAGES <= faults.value == raw_faults.value < 3 * PAGES
    assert all(row.scope is row.cgroup is row.time_s is None for row in output.rows)
    if form.startswith("csv"):
        assert parse(text, separator=FORMS[form][1], decimal=".") == output
    if form == "human":
        assert output.runs[0].command == " ".join(TOUCH_PAGES)
        assert None not in output.runs[0][3:6]


@pytest.mark.parametrize("form", MAIN_FORMS)
@pytest.mark.parametrize(
    ("option", "scope"),
    [
        ("-A", r"(CPU)?\d+"),
        ("--per-core", r"S\d+-D-?\d+-C\d+"),
        ("--per-die", r"S\d+-D-?\d+"),
        ("--per-socket", r"S\d+"),
        ("--per-node", r"N\d+"),
    ],
)
def test_scopes_with_intervals_and_a_summary(form, option, scope):
    text = perf_text(*FORMS[form], "-a", option, "-I", "50", "--summary", "sleep", "0.12")
    output = parse(text)
    assert_whole(output, text)
    assert len(output.runs) == 1
    assert all(re.fullmatch(scope, row.scope) for row in output.rows)
    faults = [row for row in output.rows if row.event == "page-faults"]
    assert output.rows[0].time_s > 0
    assert sum(row.value for row in faults if row.time_s) == sum(
        row.value for row in faults if not row.time_s
    )


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_repeats_are_one_run_and_appending_adds_runs(form, tmp_path):
    path = tmp_path / "performance.txt"
    perf_text(*FORMS[form], "-o", str(path), "-r", "3", "--table", "true")
    perf_text(*FORMS[form], "-o", str(path), "--append", "true")
    output = parse(path.read_text())
    assert_whole(output, path.read_text())
    assert [row.run for row in output.rows] == [0, 0, 0, 1, 1, 1]
    assert output.rows[0].stddev_pct is not None
    assert output.rows[3].stddev_pct is None
    assert all(run.started for run in output.runs)
    assert output.runs[0].repeats == (3 if form == "human" else None)


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_cgroups(form):
    text = perf_text(*FORMS[form], "-a", "-G", "/,/,/", "-r", "2", "true")
    if "task-clock" not in text:
        pytest.skip("perf cannot count by cgroup here")
    output = parse(text)
    assert_whole(output, text)
    assert [row.cgroup for row in output.rows] == ["/"] * 3


@pytest.mark.parametrize("form", MAIN_FORMS)
@pytest.mark.parametrize("name", ["pt_main", "Web Content", "a,b-1, c", "C2 Compiler#0", "12 cycles", "7"])
def test_thread_names(form, name):
    script = f"open('/proc/self/comm', 'w').write({name!r}); print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-Sc", script], stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            text = perf_text(*FORMS[form], "--per-thread", "-p", str(busy.pid), "sleep", "0.02")
        finally:
            busy.kill()
    output = parse(text)
    assert_whole(output, text)
    assert {row.scope for row in output.rows} == {f"{name}-{busy.pid}"}


@pytest.mark.slow
@pytest.mark.parametrize("locale", LOCALES)
def test_real_locales(locale, tmp_path):
    if not shutil.which("localedef") or not os.path.exists(f"/usr/share/i18n/locales/{locale}"):
        pytest.skip("the locales package is not installed")
    subprocess.run(["localedef", "-i", locale, "-f", "UTF-8", tmp_path / f"{locale}.UTF-8"], check=True)
    for form in MAIN_FORMS:
        text = perf_text(
            *FORMS[form], "-r", "2", *TOUCH_PAGES, LC_ALL=f"{locale}.UTF-8", LOCPATH=str(tmp_path)
        )
        assert form != "human" or not re.search(r"\d{4} +page-faults", text), "the locale was not applied"
        output = parse(text)
        assert_whole(output, text)
        assert PAGES <= output.rows[1].value == output.rows[2].value < 3 * PAGES
        assert output.rows[0].stddev_pct < 200


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_a_workload_that_dies_is_named(form):
    output = parse(perf_text(*FORMS[form], "sh", "-c", "sleep 0.2; kill -KILL $$"))
    assert output.runs[0].died == "Killed"
    assert "Killed" in output.warnings[0]


def test_perfs_own_failures_are_explained():
    with pytest.raises(NoCounts, match="workload failed"):
        parse(perf_text("/no/such/program"))
    with pytest.raises(NoCounts, match="did not know an event"):
        parse(perf_text("-e", "no-such-event", "true"))
