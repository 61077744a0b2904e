import shutil
from pathlib import Path

import pytest

import perfkit as api

pytestmark = pytest.mark.board
PROJECT = Path(__file__).parents[2]


def test_set_up_compiles_nothing_and_instructions_per_step_repeat(board):
    booted = board()
    shutil.copytree(PROJECT / "wrappers", booted.folder / "wrappers")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, booted.folder)
    done = booted.run("PERFKIT_VENV=/tmp/venv wrappers/perfkit stat BERT_tiny --warmup 2 --iterations 5 -r 2")
    assert done.returncode == 0, done.stderr
    runs = api.load(booted.folder / "reports")
    first, second = runs.counters.query("phase == 'steady' and event == 'instructions'").per_step
    assert first > 1e7 and second == pytest.approx(first, rel=0.01)
