"""Real sweeps, of a workload that logs each of its processes."""

import json
import os
import signal
import sys

import pytest
from running import wait_until

from perfkit.inputs import load_records

QUICK = ("--warmup", "0", "--iterations", "2", "-e", "task-clock", "--out", "out")
LOGGING = """
    import os, time

    def build(config):
        with open("log", "a") as log:
            print(config.batch_size, file=log)
        if os.path.exists(f"fail-{config.batch_size}"):
            os.kill(os.getpid(), 4)
        if os.path.exists(f"hang-{len(open('log').readlines())}"):
            time.sleep(300)
        return lambda: time.sleep(0.001)
"""


@pytest.fixture
def launches(tmp_path, model):
    model(LOGGING)
    log = tmp_path / "log"
    return lambda: [int(line) for line in log.read_text().split()] if log.exists() else []


def outcomes(tmp_path):
    records = load_records([tmp_path / "out"])
    return sorted((record.case.batch_size, record.status, len(record.processes)) for record in records)


def states(done):
    return [row["state"] for row in json.loads(done.stdout)]


@pytest.mark.parametrize(
    ("signal_number", "nth"), [(signal.SIGKILL, 3), (signal.SIGKILL, 5), (signal.SIGINT, 5)]
)
def test_a_killed_sweep_resumes_with_nothing_lost_or_run_twice(
    perfkit, start_perfkit, launches, tmp_path, signal_number, nth
):
    words = ("sweep", "model.py", "--bs", "1,2,3", "-r", "2", *QUICK)
    (tmp_path / f"hang-{nth}").touch()
    sweep = start_perfkit(*words)
    wait_until(lambda: len(launches()) == nth)
    sweep.send_signal(signal_number)
    assert sweep.wait(60) == (130 if signal_number == signal.SIGINT else -signal.SIGKILL)
    kept = {path: path.read_bytes() for path in tmp_path.glob("out/model*.json")}
    assert len(kept) == (nth == 5)
    expected = ["finished", "to resume", "to resume"] if nth == 5 else ["to resume", "to resume", "to run"]
    assert states(perfkit(*words, "--dry-run", "--format", "json")) == expected

    assert perfkit(*words).returncode == 0
    interleaved = [1, 2, 3, 1, 2, 3]
    assert launches() == interleaved[:nth] + interleaved[nth - 1 :]  # only the one in flight again
    assert outcomes(tmp_path) == [(1, "ok", 2), (2, "ok", 2), (3, "ok", 2)]
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert not (tmp_path / "out" / ".journal").exists()


def test_a_failure_is_recorded_kept_and_retried_on_request(perfkit, launches, tmp_path):
    words = ("sweep", "model.py", "--bs", "1,2,3", *QUICK)
    (tmp_path / "fail-2").touch()
    first = perfkit(*words)
    assert first.returncode == 1
    assert "SIGILL" in first.stdout
    assert outcomes(tmp_path) == [(1, "ok", 1), (2, "failed", 1), (3, "ok", 1)]
    (tmp_path / "fail-2").unlink()
    assert (perfkit(*words).returncode, launches()) == (1, [1, 2, 3])
    assert (perfkit(*words, "--retry-failed").returncode, launches()) == (0, [1, 2, 3, 2])
    assert "Not measured" not in perfkit("report", "out").stdout


def test_only_new_cases_and_changed_workloads_run_again(perfkit, launches, model):
    perfkit("sweep", "model.py", "--bs", "1", *QUICK)
    perfkit("sweep", "model.py", "--bs", "1,2", *QUICK)
    assert launches() == [1, 2]
    model(LOGGING + "    # edited\n")
    perfkit("sweep", "model.py", "--bs", "1,2", *QUICK)
    assert launches() == [1, 2, 1, 2]


def test_a_rebuilt_torch_runs_again(perfkit, launches, tmp_path):
    version = tmp_path / "site" / "torch" / "version.py"
    version.parent.mkdir(parents=True)
    (version.parent / "__init__.py").touch()
    words = ("sweep", "model.py", "--env", f"PYTHONPATH={tmp_path / 'site'}", *QUICK)
    for text, expected in (("a = 1", [1]), (None, [1]), ("a = 22", [1, 1])):
        if text:
            version.write_text(text)
        assert (perfkit(*words).returncode, launches()) == (0, expected)


def test_a_half_done_case_starts_afresh_under_other_variables(perfkit, start_perfkit, launches, tmp_path):
    words = ("sweep", "model.py", "-r", "2", *QUICK)
    (tmp_path / "hang-2").touch()
    sweep = start_perfkit(*words)
    wait_until(lambda: len(launches()) == 2)
    sweep.kill()
    sweep.wait()
    perfkit(*words, env=os.environ | {"OPENBLAS_CORETYPE": "other"})
    assert (len(launches()), outcomes(tmp_path)) == (4, [(1, "ok", 2)])


def test_a_dry_run_and_a_wrong_plan_run_nothing(perfkit, launches, tmp_path):
    (tmp_path / "plan.toml").write_text('workloads = ["model.py"]\nthreds = [1, 2]')
    wrong = perfkit("sweep", "plan.toml", *QUICK)
    assert wrong.returncode == 2
    assert "threds" in wrong.stderr
    assert "threads" in wrong.stderr
    assert perfkit("sweep", "model.py", "--threads", "1,2", "--baseline", "threads=3", *QUICK).returncode == 2
    dry = perfkit("sweep", "model.py", "--bs", "1,2", "--env", "K=a,b", "--dry-run", *QUICK)
    assert dry.returncode == 0
    assert "batch 2, K=b" in dry.stdout
    assert launches() == []
    assert not (tmp_path / "out").exists()


def test_what_cannot_run_is_skipped_and_the_sweep_goes_on(perfkit, launches, tmp_path):
    plan = """
        [[group]]
        workloads = ["BERT_tiny"]
        test = "train"
        mode = "aot"
        [[group]]
        workloads = ["model.py"]
    """
    (tmp_path / "plan.toml").write_text(plan)
    done = perfkit("sweep", "plan.toml", *QUICK)
    assert (done.returncode, outcomes(tmp_path)) == (0, [(1, "ok", 1), (1, "skipped", 1)])
    assert "cannot train" in done.stdout


def test_each_case_gets_its_own_process_variables_and_interpreter(perfkit, model, tmp_path):
    model("""
        import os, sys
        def build(config):
            with open("log", "a") as log:
                print(os.getpid(), os.environ["K"], os.path.basename(sys.executable), file=log)
            return lambda: None
    """)
    for name in ("one", "two"):
        (tmp_path / name).symlink_to(sys.executable)
    assert (
        perfkit(
            "sweep", "model.py", "--env", "K=a", "--env", "K=b", "--python", "./one,./two", *QUICK
        ).returncode
        == 0
    )
    seen = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert len({pid for pid, *_ in seen}) == 4
    assert sorted(rest for _, *rest in seen) == [["a", "one"], ["a", "two"], ["b", "one"], ["b", "two"]]


def test_two_sweeps_on_one_machine_take_turns(start_perfkit, model, tmp_path):
    model("""
        import time
        def build(config):
            for word in ("in", "out"):
                with open("log", "a") as log:
                    print(word, file=log)
                time.sleep(0.4 if word == "in" else 0)
            return lambda: None
    """)
    sweeps = [start_perfkit("sweep", "model.py", "--bs", "1,2,3", *QUICK, "--out", out) for out in ("x", "y")]
    said = [sweep.communicate(timeout=300)[1] for sweep in sweeps]
    assert (tmp_path / "log").read_text().split() == ["in", "out"] * 6
    assert "Waiting" in "".join(said)


def test_the_same_sweep_started_twice_measures_each_case_once(start_perfkit, launches):
    sweeps = [start_perfkit("sweep", "model.py", "--bs", "1,2", *QUICK) for _ in range(2)]
    assert [sweep.communicate(timeout=300) and sweep.returncode for sweep in sweeps] == [0, 0]
    assert launches() == [1, 2]
