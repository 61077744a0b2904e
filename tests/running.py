"""Helpers for tests that start perfkit and act on it while it runs."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

QUICK = ("--warmup", "1", "--iterations", "5")
IDLE = "def build(config):\n    return lambda: None\n"


@functools.cache
def perf_counts():
    with contextlib.suppress(OSError):
        done = subprocess.run(["perf", "stat", "-e", "page-faults", "true"], capture_output=True, check=False)
        return done.returncode == 0
    return False


needs_perf = pytest.mark.skipif(not perf_counts(), reason="perf is missing, or not permitted for this user")


def start(folder, *arguments, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([sys.executable, "-m", "perfkit", *map(str, arguments)], cwd=folder, **options)


def wait_until(condition, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def status_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_running(pid):
    try:
        return status_of(pid)[0] != "Z"
    except OSError:
        return False


def processes_in(folder):
    """Whatever perfkit starts inherits its working folder."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == str(folder) and is_running(pid):
                found.append(int(pid))
    return found


def latest(folder):
    return json.loads((folder / "reports" / "latest.json").read_text())
