"""The worker under a real Python 3.8, which PERFKIT_TEST_OLDEST_PYTHON names."""

import os
import subprocess
from pathlib import Path

import pytest
from running import IDLE, QUICK, latest

import perfkit.worker

pytestmark = pytest.mark.slow

WORKER = Path(perfkit.worker.__file__).parent
# That Python has no torch. With stand-ins for the libraries, each module's own top level still runs.
IMPORT_ALL = """
import importlib, pathlib, sys, types
from unittest.mock import MagicMock

folder = pathlib.Path(sys.argv[1])
sys.modules["worker"] = types.ModuleType("worker")
sys.modules["worker"].__path__ = [str(folder)]
for name in sys.argv[2:]:
    sys.modules[name] = MagicMock()
sys.modules["torch.utils._python_dispatch"].TorchDispatchMode = object  # a mock's subclass has no methods
for path in sorted(folder.rglob("*.py")):
    parts = [part for part in path.relative_to(folder).with_suffix("").parts if part != "__init__"]
    importlib.import_module(".".join(["worker", *parts]))
    print(path)
"""
LIBRARIES = [
    *("torch", "torch.nn", "torch.nn.functional", "torch.overrides", "torch.utils._python_dispatch"),
    *("torch.nn.utils.rnn", "transformers", "transformers.generation"),
]


@pytest.fixture
def oldest():
    python = os.environ.get("PERFKIT_TEST_OLDEST_PYTHON")
    if python is None:
        pytest.skip("PERFKIT_TEST_OLDEST_PYTHON names no Python 3.8")
    return python


def test_a_plain_workload_is_measured(oldest, perfkit, model, tmp_path):
    source = f"import sys\nassert sys.version_info[:2] == (3, 8)\n{IDLE}"
    done = perfkit("stat", model(source), "--python", oldest, *QUICK)
    assert done.returncode == 0, done.stderr
    record = latest(tmp_path)
    assert record["status"] == "ok" and record["software"]["python"].startswith("3.8.")


def test_every_module_is_imported(oldest):
    command = [oldest, "-I", "-B", "-c", IMPORT_ALL, WORKER, *LIBRARIES]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.splitlines()) == set(map(str, WORKER.rglob("*.py")))
