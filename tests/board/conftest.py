"""An emulated riscv64 board for each test that asks for one. docs/boards.md says how to run these."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("riscv-board")
IMAGE = Path(os.environ.get("RISCV_BOARD_DIR", "~/.cache/riscv-board")).expanduser()


@dataclass
class Board:
    ssh_config: str
    folder: Path  # the board's /host, which holds a copy of the package

    def run(self, line, user="root"):
        command = ["ssh", "-F", self.ssh_config, f"{user}@board", f"cd /host && {line}"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


@pytest.fixture
def board(tmp_path):
    subprocess.run([SCRIPT, "build"], check=True)
    booted = []

    def boot(cpu=None, exact=True):
        state, folder = tmp_path / f"image{len(booted)}", tmp_path / f"host{len(booted)}"
        state.mkdir()
        for part in IMAGE.iterdir():
            if part.name != "up":
                (state / part.name).symlink_to(part)
        shutil.copytree(
            SCRIPT.parents[2] / "perfkit", folder / "perfkit", ignore=shutil.ignore_patterns("__pycache__")
        )
        folder.chmod(0o777)
        env = {**os.environ, "RISCV_BOARD_DIR": str(state), **({"RISCV_BOARD_CPU": cpu} if cpu else {})}
        booted.append(env)
        up = [SCRIPT, "up", *(["--exact"] if exact else [])]
        config = subprocess.run(up, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=True)
        return Board(config.stdout.strip(), folder)

    yield boot
    for env in booted:
        subprocess.run([SCRIPT, "down"], env=env, check=True)
