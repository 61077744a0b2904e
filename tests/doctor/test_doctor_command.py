import json
import os
import shlex
import sys

import pytest
from running import perf_counts

from perfkit.inputs import load_records

QUICK = ("--min-time", "0.05")


@pytest.fixture
def doctor(perfkit):
    def run(*arguments, **options):
        done = perfkit("doctor", *QUICK, "--format", "json", *arguments, **options)
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return {row["name"]: row for row in json.loads(done.stdout)}

    return run


@pytest.fixture
def torch_that(tmp_path):
    def write(source):
        (tmp_path / "site" / "torch").mkdir(parents=True)
        (tmp_path / "site" / "torch" / "__init__.py").write_text(source)
        return "--env", f"PYTHONPATH={tmp_path / 'site'}"

    return write


@pytest.fixture
def bare_python(tmp_path):
    path = tmp_path / "python"
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    path.chmod(0o755)
    return path


@pytest.mark.forked_workers
def test_it_describes_torch_and_sees_too_many_threads(doctor, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    rows = doctor("--threads", "2", "--cpus", cpu, "--out", "kept")
    assert "2 intra-op threads" in rows["Parallel"]["detail"]
    assert "threads-oversubscribed" in rows
    assert not {"torch-broken", "torch-wrong", "doctor-incomplete"} & rows.keys()
    assert rows["page-faults"]["state"] == "checked"
    record = load_records([tmp_path / "kept"])[0]
    assert record.software.torch.config
    if record.machine.arch == "x86_64" and record.machine.vector.startswith("AVX"):
        assert f"{record.machine.vector} runs" in rows["Vectors"]["detail"]
        assert "oneDNN (Intel AVX" in rows["Libraries"]["detail"]


def test_without_torch_it_fits_a_screen_and_leaves_no_file(perfkit, bare_python, tmp_path):
    done = perfkit("doctor", *QUICK, "--python", bare_python)
    assert done.returncode == 0
    assert "torch is not installed" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert len(done.stdout.splitlines()) <= 50
    assert [path.name for path in tmp_path.iterdir()] == ["python"]
    assert "Record:" not in done.stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import os, signal; os.kill(os.getpid(), signal.SIGILL)", "SIGILL"),
        ("raise ImportError('libgomp.so.1: cannot open shared object file')", "libgomp.so.1"),
        ("import sys; sys.exit(3)", "3"),
    ],
)
def test_a_torch_that_dies_on_import_costs_nothing_else(doctor, torch_that, source, cause):
    rows = doctor(*torch_that(source), "-e", "page-faults")
    assert "fails on import" in rows["torch-broken"]["detail"]
    assert cause in rows["torch-broken"]["detail"]
    assert "perfkit doctor" not in rows["torch-broken"]["detail"]
    assert rows["page-faults"]["state"] == "checked"


def test_a_torch_that_dies_in_its_first_kernel_is_still_described(doctor, torch_that):
    source = "import os, signal\n__version__ = '2.9.9'\ndef ones(*_): os.kill(os.getpid(), signal.SIGILL)\n"
    source += "class device:\n    type = 'cpu'\n    def __init__(self, name): pass\n"
    rows = doctor(*torch_that(source), "-e", "page-faults")
    assert "first kernels" in rows["torch-broken"]["detail"]
    assert "2.9.9" in rows["torch"]["detail"]


def test_without_perf_it_says_how_to_install_it(doctor, bare_python, tmp_path):
    (tmp_path / "perf").write_text("#!/bin/sh\nexit 2\n")
    (tmp_path / "perf").chmod(0o755)
    rows = doctor("--python", bare_python, env={**os.environ, "PERFKIT_PERF": str(tmp_path / "perf")})
    assert "Install it with" in rows["perf-broken"]["detail"]
    assert rows["page-faults"]["state"] == ("checked" if perf_counts() else "not permitted")


def test_the_line_that_repeats_it_runs(perfkit, bare_python, tmp_path):
    assert perfkit("doctor", *QUICK, "--python", f"./{bare_python.name}", "--out", "kept").returncode == 0
    program, *words = shlex.split(json.loads((tmp_path / "kept" / "latest.json").read_text())["reproduce"])
    assert (program, words[0]) == ("perfkit", "doctor")
    assert perfkit(*words).returncode == 0


def test_a_kept_record_renders_again_in_every_format(perfkit, bare_python):
    assert perfkit("doctor", *QUICK, "--python", bare_python, "--out", "kept").returncode == 0
    for name in ("table", "html", "markdown", "csv"):
        assert "page-faults" in perfkit("report", "kept/latest.json", "--format", name).stdout
