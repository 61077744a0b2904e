"""Each way of installing ends in a perfkit that runs from outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from running import QUICK

PROJECT = Path(__file__).parents[1]
OLDEST = ["typer==0.15.2", "click==8.1.8", "rich==13.9.4", "jinja2==3.1.6", "pandas==2.2.3", "psutil==7.0.0"]
OLDEST += ["charset-normalizer==3.4.2"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done


@pytest.fixture
def clone(tmp_path):
    copy = tmp_path / "a clone"
    for name in ("perfkit", "wrappers"):
        shutil.copytree(PROJECT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, copy)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel with the oldest libraries", "git"])
def test_an_installed_perfkit_runs_the_main_job(clone, tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    if source == "git":
        run(
            "sh",
            "-ec",
            "git init -q; git add .; git -c user.name=t -c user.email=t@localhost commit -qm t",
            cwd=clone,
        )
        libraries = ["typer", "rich", "jinja2", "pandas", "psutil", "charset-normalizer"]
        target = f"git+{clone.as_uri()}"
    else:
        run(python, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, clone)
        libraries, target = OLDEST, next(tmp_path.glob("*.whl"))
    run(python, "-m", "pip", "install", *libraries)
    run(python, "-m", "pip", "install", "--no-deps", target)  # torch is borrowed, to save a download
    shutil.rmtree(clone)
    perfkit = python.with_name("perfkit")
    run(perfkit, "profile", "BERT_tiny", "--python", sys.executable, *QUICK, cwd=tmp_path)
    assert "Example" in run(perfkit, "stat", "--help").stdout
    script = "import perfkit; print(perfkit.load('reports/latest.html').summary.status[0])"
    assert run(python, "-c", script, cwd=tmp_path).stdout == "ok\n"


@pytest.mark.slow
def test_the_wrapper_borrows_the_active_torch_and_keeps_standard_output_clean(clone, tmp_path):
    env = {**os.environ, "VIRTUAL_ENV": sys.prefix}
    done = run(
        clone / "wrappers" / "perfkit", "stat", "BERT_tiny", *QUICK, "--format", "csv", cwd=tmp_path, env=env
    )
    assert done.stdout.startswith("run,")
    where = run(clone / ".venv" / "bin" / "python", "-c", "import torch; print(torch.__file__)").stdout
    assert not where.startswith(str(clone)) and any(
        map(where.startswith, [*site.getsitepackages(), *sys.path[1:]])
    )


@pytest.mark.parametrize(
    ("manager", "uid", "expected"),
    [
        ("dnf", 0, "ran dnf install -y perf"),
        ("dnf", 1000, "sudo dnf install -y perf"),
        ("apt-get", 1000, "sudo apt-get install"),
    ],
)
def test_set_up_installs_with_the_right_to_or_else_prints_the_command(tmp_path, manager, uid, expected):
    """Stand-ins, for distributions and accounts that are not this one."""
    for name, body in {manager: f'echo "ran {manager} $*"', "id": f"echo {uid}"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "env").symlink_to(shutil.which("env"))
    (tmp_path / "true").symlink_to(shutil.which("true"))
    script = f'project=x; . "{PROJECT}/wrappers/setup.sh"; system_install linux-perf perf || true'
    said = run("/bin/sh", "-c", script, env={"PATH": str(tmp_path)}).stderr
    assert expected in said and ("ran " in said) == (uid == 0)
