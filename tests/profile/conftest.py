import json
from pathlib import Path

import pytest

from perfkit.record.reading import read_record

QUICK = ("--warmup", 1, "--iterations", 5, "--min-time", 0.5)  # the last is how long perf samples


@pytest.fixture
def measure(perfkit, tmp_path):
    """Runs the real command, and returns its record with what it printed."""

    def run(command, workload, *options, threads=1):
        done = perfkit(command, workload, "--threads", threads, *QUICK, *options)
        assert done.returncode == 0, done.stderr
        return read_record(tmp_path / "reports/latest.json"), done

    return run


@pytest.fixture(scope="session")
def operator_passes(torch_fork_server):
    """The operators pass on each step of operator_steps.py, in a process that has no dynamo yet."""
    program = Path(__file__).with_name("operator_steps.py")
    done = torch_fork_server.run([program], cwd=program.parent, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
