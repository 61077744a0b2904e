import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from running import latest, needs_perf, processes_in, wait_until

import perfkit as api

COLLECT = Path(__file__).parents[2] / "wrappers" / "collect.sh"
RUN_LOG = """CPU Wall Time per batch: 546.962 milliseconds
Time to first batch:         5264.8343 ms
CPU Peak Memory:               {peak} GB
PyTorchObserver {{"type": "NET", "unit": "us", "metric": "latency", "value": "46749"}}
PyTorchObserver {{broken
"""


@needs_perf
def test_children_are_counted_and_the_peak_is_the_commands_own(tmp_path):
    ballast = b"x" * (400 << 20)  # Linux would pass our own size on to a child
    touch = "import mmap; mmap.mmap(-1, 100 << 20)[::4096] = bytes(25600)"
    child = f"{sys.executable} -c '{touch}'; true"
    runs = api.stat(["sh", "-c", child], repeat=2, out=tmp_path)
    del ballast
    assert list(runs.phases.phase) == ["total", "total"]
    assert runs.counters.query("event == 'page-faults'").value.between(25600, 32000).all()
    assert 100 << 20 < runs.summary.peak_rss_bytes[0] < 150 << 20


@pytest.mark.parametrize(
    ("words", "code", "signal"),
    [
        (["--", "sh", "-c", "exit 3"], 3, None),
        (["--", "exit 7"], 7, None),
        ([f"{sys.executable} -c exit\\(5\\)"], 5, None),
        (["--", "sh", "-c", "kill -ILL $$"], -4, "SIGILL"),
    ],
)
def test_the_true_end_of_a_command_is_recorded(perfkit, tmp_path, words, code, signal):
    assert perfkit("stat", *words).returncode == 1
    process = latest(tmp_path)["processes"][0]
    assert (process["exit_code"], process["failure"].get("signal")) == (code, signal)


def test_a_command_keeps_its_flags_and_input_and_its_output_goes_to_stderr(perfkit):
    done = perfkit(
        "stat", "--format", "csv", "--", "sh", "-c", 'echo "$@"; cat', "sh", "-r", "--out", input="piped"
    )
    assert "-r --out\npiped" in done.stderr
    assert done.stdout.startswith("run,workload,")


def test_a_command_that_times_out_leaves_nothing_behind(perfkit, tmp_path):
    assert perfkit("stat", "--timeout", "0.5", "--", "setsid sleep 600 & sleep 600").returncode == 1
    wait_until(lambda: not processes_in(tmp_path), 10)


@pytest.mark.parametrize(("peak_gb", "is_error"), [(10.5, True), (0.105, False)])
def test_printed_figures_are_kept_apart_and_torchbenchs_error_is_named(tmp_path, peak_gb, is_error):
    script = f"held = b'x' * (100 << 20); print({RUN_LOG.format(peak=peak_gb)!r})"
    runs = api.stat([sys.executable, "-c", script], out=tmp_path)
    assert list(runs.reported.value) == [546.962, 5264.8343, peak_gb, 46749]
    assert runs.summary.ttfb_s.isna().all() and runs.summary.peak_rss_bytes[0] < 2**28
    assert ("torchbench-memory" in set(runs.findings.code)) == is_error


@needs_perf
def test_collect_needs_only_sh_and_perf_and_its_file_joins_a_log(perfkit, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("sh", "perf"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    command = ["/bin/sh", COLLECT, "sh", "-c", "kill -ILL $$"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path / "bin")}, check=False)
    assert done.returncode == 132
    (tmp_path / "run.log").write_text(RUN_LOG.format(peak=84.5984))
    assert perfkit("report", "performance.txt", "run.log").returncode == 0
    assert latest(tmp_path)["machine"]["kernel"] == Path("/proc/sys/kernel/osrelease").read_text().strip()
    runs = api.load(tmp_path / "reports")
    assert runs.summary.workload.item() == "sh -c kill -ILL $$"
    assert "SIGILL" in runs.findings.message[0] and "torchbench-memory" in set(runs.findings.code)
    assert len(runs.reported) == 4
