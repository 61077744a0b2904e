import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_turn(tmp_path_factory):
    """Tests do not queue behind a real measurement, nor follow the user's settings."""
    os.environ["PERFKIT_LOCK"] = str(tmp_path_factory.mktemp("lock") / "perfkit.lock")
    for name in ("PERFKIT_TORCHBENCH", "PERFKIT_PERF", "PERFKIT_CORES", "COLUMNS", "NO_COLOR"):
        os.environ.pop(name, None)


@pytest.fixture
def perfkit(tmp_path):
    def run(*arguments, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 600, **options}
        return subprocess.run([sys.executable, "-m", "perfkit", *map(str, arguments)], check=False, **options)

    return run


@pytest.fixture
def model(tmp_path):
    def write(source, name="model.py"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(source))
        return path

    return write
