import json
import os
import pty
import resource
import signal
import subprocess

import psutil
import pytest
from running import IDLE, QUICK, latest, needs_perf, processes_in, start, wait_until

import perfkit as api

# Each has a grandchild that leaves the session, as a daemon would.
DAEMON = """
import os, pathlib, signal, subprocess, sys, time
subprocess.Popen(["sleep", "600"], start_new_session=True)
def build(config):
    def step():
        print("last words", file=sys.stderr)
        {action}
    return step
"""
HANGING = DAEMON.format(action="pathlib.Path('stepping').touch(); time.sleep(600)")
BEFORE_FIRST = ["startup", "import", "build"]


def assert_kept(folder, status, cause):
    runs = api.load(folder / "reports" / "latest.html")
    assert runs.summary.status[0] == status
    assert list(runs.phases.phase) == BEFORE_FIRST
    assert runs.summary[["ttfb_s", "latency_s"]].isna().all(axis=None)
    assert cause in runs.findings.message[0] and "first" in runs.findings.message[0]
    wait_until(lambda: not processes_in(folder), 10)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("raise ValueError('no such kernel')", "ValueError: no such kernel"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "status 0"),
        ("os.kill(os.getpid(), signal.SIGILL)", "SIGILL"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "SIGSEGV"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"),
    ],
)
def test_a_crash_leaves_the_finished_phases_and_the_cause(perfkit, model, tmp_path, action, cause):
    done = perfkit("stat", model(DAEMON.format(action=action)), "-r", "3", *QUICK)
    assert done.returncode == 1
    assert_kept(tmp_path, "failed", cause)
    assert "last words" in latest(tmp_path)["processes"][0]["stderr_tail"]


def test_a_timeout_ends_the_workload(perfkit, model, tmp_path):
    assert perfkit("stat", model(HANGING), "--timeout", "3").returncode == 1
    assert_kept(tmp_path, "failed", "timed out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_a_record_and_a_report(model, tmp_path, number):
    process = start(tmp_path, "stat", model(HANGING), start_new_session=True)
    wait_until((tmp_path / "stepping").exists)
    os.killpg(process.pid, number)
    _, errors = process.communicate()
    assert process.returncode == 130 and b"Traceback" not in errors
    assert_kept(tmp_path, "interrupted", number.name)


@needs_perf
def test_report_recovers_the_counts_after_perfkit_is_killed(perfkit, model, tmp_path):
    process = start(tmp_path, "stat", model(HANGING.replace("subprocess.Popen", "# ")))
    wait_until((tmp_path / "stepping").exists)
    assert "holds no records" in perfkit("report").stderr  # a live run is left alone
    process.kill()
    process.communicate()
    wait_until(lambda: not processes_in(tmp_path))
    assert perfkit("report").returncode == 0
    assert_kept(tmp_path, "interrupted", "killed")
    faults = api.load(tmp_path / "reports").counters.query("event == 'page-faults' and phase == 'startup'")
    assert faults.value.item() > 100


@needs_perf
def test_a_kill_in_steady_keeps_the_counts_of_perfs_that_ended_and_of_those_that_had_not(model, tmp_path):
    source = """
        import mmap, pathlib, time
        calls = []
        def step():
            calls.append(1)
            mmap.mmap(-1, 500 * mmap.PAGESIZE)[:: mmap.PAGESIZE] = bytes(500)
            if len(calls) == 4:
                pathlib.Path("steady").touch()
                time.sleep(600)
        def build(config):
            return step
    """
    process = start(tmp_path, "stat", model(source), "--warmup", 2, "-e", "page-faults")
    wait_until((tmp_path / "steady").exists)
    names = [child.name() for child in psutil.Process(process.pid).children()]
    process.kill()
    process.communicate()
    wait_until(lambda: not processes_in(tmp_path))

    assert sum(name.startswith("perf") for name in names) == 2  # warm-up's and steady's
    faults = api.load(tmp_path / "reports").counters.set_index("phase").value
    assert 500 <= faults["first"] < 600 and 1000 <= faults["warmup"] < 1100


def test_a_dropped_terminal_does_not_end_the_run(model, tmp_path):
    source = """
        import pathlib, time
        def build(config):
            pathlib.Path("built").touch()
            while not pathlib.Path("dropped").exists():
                time.sleep(0.02)
            return lambda: print("still here")
    """
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "LC_ALL": "C.UTF-8"}
    process = start(
        tmp_path, "stat", model(source), *QUICK, stdin=theirs, stdout=theirs, stderr=theirs, env=env
    )
    os.close(theirs)
    wait_until((tmp_path / "built").exists)
    assert "━".encode() in (shown := os.read(ours, 65536)) or "─".encode() in shown
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    (tmp_path / "dropped").touch()
    assert process.wait() == 0
    assert api.load(tmp_path / "reports" / "latest.html").summary.status[0] == "ok"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["BERT_pytorh"], "Did you mean BERT_pytorch?"),
        (["model.py", "-e", "cycels"], "Did you mean cycles?"),
        (["model.py", "-d", "cdua"], "Did you mean cuda?"),
        (["model.py", "--python", "/no/python"], "/no/python was not found"),
        (["model.py", "--python", "true"], "not a working Python"),
        (["model.py", "--out", "/proc/reports"], "--out"),
        (["model.py", "--out", "model.py"], "it is a file"),
        (["model.py", "--format", "jsn"], "Did you mean json?"),
        (["model.py", "--iterations", "0"], "at least 1"),
        (["model.py", "--env", "A"], "KEY=VALUE"),
        (["model.py", "--cpus", "9999"], "cannot use"),
        (["model.py", "another.py"], "one workload"),
        (["--", "no-such-command"], "not found"),
        (["--bs", "2", "--", "true"], "not to a command"),
    ],
)
def test_bad_input_is_refused_before_any_work(perfkit, model, tmp_path, arguments, words):
    model("open('ran', 'w')\n" + IDLE)
    done = perfkit("stat", *arguments)
    assert done.returncode == 2
    assert words in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "ran").exists() and not list(tmp_path.glob("reports/*.json"))


@pytest.mark.forked_workers
def test_an_absent_device_is_refused_before_the_build(perfkit, tmp_path):
    done = perfkit("stat", "BERT_tiny", "-d", "cuda:99")
    assert done.returncode == 2 and "cuda:99 is not available" in done.stderr
    assert not list(tmp_path.glob("reports/*.json"))


def test_a_disk_that_fills_damages_no_record(perfkit, model, tmp_path):
    assert perfkit("stat", model(IDLE), *QUICK).returncode == 0
    before = {path: path.read_bytes() for path in (tmp_path / "reports").iterdir()}
    done = perfkit(
        "stat", "model.py", *QUICK, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    assert done.returncode == 2 and "cannot be written" in done.stderr and "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in (tmp_path / "reports").iterdir() if path.is_file()} == before


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("echo 'WARNING: perf not found for kernel 6.8' >&2; exit 2", "counted"),
        (
            '[ "$1" = --version ] && { echo perf version 6.12; exit; }\n'
            "echo 'Access to performance monitoring and observability operations is limited.' >&2; exit 255",
            "not permitted",
        ),
    ],
)
def test_without_a_working_perf_the_run_gives_times_and_memory(perfkit, model, tmp_path, script, status):
    model(f"#!/bin/sh\n{script}\n", "perf").chmod(0o755)
    done = perfkit("stat", model(IDLE), *QUICK, env={**os.environ, "PERFKIT_PERF": str(tmp_path / "perf")})
    assert done.returncode == 0
    runs = api.load(tmp_path / "reports")
    assert runs.summary.latency_s[0] > 0 and runs.summary.peak_rss_bytes[0] > 0
    assert set(runs.counters.query("event in ('task-clock', 'page-faults')").status) == {status}
    assert runs.findings.message.str.contains("perf").sum() == 1


@needs_perf
def test_a_failing_launcher_script_is_passed_over_for_a_real_perf(perfkit, model, tmp_path):
    model("#!/bin/sh\necho 'WARNING: perf not found for kernel' >&2\nexit 2\n", "perf").chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = perfkit("stat", model(IDLE), *QUICK, "--format", "json", env=env)
    real = subprocess.run(["perf", "--version"], capture_output=True, text=True, check=True).stdout
    assert json.loads(done.stdout)["counting"]["perf_version"] == real.split()[-1]
