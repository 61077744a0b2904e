"""The Python API gives what the commands give."""

import pytest
from running import IDLE

import perfkit

QUICK = {"warmup": 1, "iterations": 5, "events": "page-faults"}
LINEAR = """
    import torch
    def build(config):
        torch.manual_seed(0)
        return torch.nn.Linear(8, 8), (torch.ones(config.batch_size, 8) + %s,)
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_list_is_an_axis_and_a_second_sweep_resumes(model, tmp_path):
    path = model(IDLE)
    runs = perfkit.sweep(path, threads=[1, 2], bs=range(1, 3), **QUICK)
    assert sorted(zip(runs.summary.threads, runs.summary.batch_size, strict=True)) == [
        (1, 1),
        (1, 2),
        (2, 1),
        (2, 2),
    ]
    assert (tmp_path / "reports" / "index.html").exists()
    with pytest.warns(UserWarning, match="4 of 4 cases are finished"):
        again = perfkit.sweep(path, threads=(1, 2), bs=[1, 2], **QUICK)
    assert list(again.summary.run) == list(runs.summary.run)


def test_a_list_in_a_workloads_place_is_a_command():
    runs = perfkit.sweep(["sh", "-c", "echo $N >> seen"], env={"N": [1, 2]}, events="page-faults")
    assert list(runs.summary.status) == ["ok", "ok"]
    with open("seen") as file:
        assert file.read().split() == ["1", "2"]


@pytest.mark.forked_workers
def test_check_gives_a_divergence_as_a_finding(model):
    perfkit.check(model(LINEAR % 0), save="model.ref")
    assert "divergence" in set(perfkit.check(model(LINEAR % 1), against="model.ref").findings.code)


@pytest.mark.forked_workers
def test_profile_and_ops_give_their_frames(model):
    assert "aten::addmm" in set(
        perfkit.profile(model(LINEAR % 0), threads=1, min_time=0, **QUICK).operators.operator
    )
    summary = perfkit.ops("relu_N32768", threads=1, **QUICK).summary
    assert (list(summary.workload), list(summary.status)) == (["relu_N32768"], ["ok"])


def test_doctor_keeps_no_file_unless_it_is_asked_to(tmp_path):
    runs = perfkit.doctor(min_time=0.05, events="page-faults")
    assert list(runs.summary.workload) == ["doctor"] and not (tmp_path / "reports").exists()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: perfkit.sweep("m.py", thread=[1]), "Did you mean threads"),
        (lambda: perfkit.sweep("m.py", threads=[]), "empty list"),
        (lambda: perfkit.sweep("m.py", repeat=[1, 2]), "--repeat must be a whole number"),
        (lambda: perfkit.profile("m.py", detach=True), "no setting called detach"),
        (lambda: perfkit.check("m.py", repeat=2), "no setting called repeat"),
        (lambda: perfkit.ops(top=0), "at least 1"),
    ],
)
def test_bad_options_are_refused(call, words):
    with pytest.raises(perfkit.PerfkitError, match=words):
        call()
