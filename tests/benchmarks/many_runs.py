"""How `perfkit report FOLDER` grows from 100 runs to 1,000.

    python tests/benchmarks/many_runs.py [--keep DIR]

One real run of BERT_tiny is copied with other names, boards and batch sizes, and with every timing and
count redrawn, so that the copies do not compress better than real runs would.
"""

import argparse
import dataclasses
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from perfkit.record.reading import read_record
from perfkit.record.run import Record
from perfkit.record.storage import save_record
from perfkit.record.versions import from_data, to_data

MOST_RATIO = 12
MOST_BYTES = 10_000_000
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET_BROWSER = (
    "--headless --disable-gpu --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update --disable-sync"
)


def perfkit(*words: object) -> bytes:
    command = [sys.executable, "-m", "perfkit", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def redrawn(value: object, draw: random.Random, key: str = "") -> object:
    if isinstance(value, dict):
        return {name: redrawn(item, draw, name) for name, item in value.items()}
    if isinstance(value, list):
        return [redrawn(item, draw, key) for item in value]
    if type(value) is float and key != "running_pct":
        return float(f"{value * draw.uniform(0.9, 1.1):.{min(len(repr(value).strip('0.')) or 1, 17)}g}")
    return round(value * draw.uniform(0.9, 1.1)) if type(value) is int and value > 10_000 else value


def fill(folder: Path, real: Record, runs: int) -> None:
    folder.mkdir(parents=True)
    draw, data = random.Random(1), to_data(real)
    for number in range(runs):
        record = from_data(redrawn(data, draw), "a copy")
        batch_size = 2 ** (number // 4 % 5)
        copy = dataclasses.replace(
            record,
            run=f"run-{number}",
            case=dataclasses.replace(real.case, workload=f"model_{number // 20}", batch_size=batch_size),
            machine=dataclasses.replace(real.machine, host=f"board-{number % 4}"),
            built=dataclasses.replace(real.built, items_per_step=batch_size),
        )
        save_record(copy, folder)


def render(folder: Path) -> tuple[float, Path]:
    """CPU seconds, which a busy machine disturbs least."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    html = perfkit("report", folder, "--format", "html", "--out", folder.parent / "out")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    path = folder.with_suffix(".html")
    path.write_bytes(html)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, path


def runs_in_browser(browser: str, page: Path) -> int:
    flags = [f"--user-data-dir={page.parent / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    command = [browser, *QUIET_BROWSER.split(), *flags, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, check=True, capture_output=True, text=True, timeout=600).stdout
    return len(re.findall(r'id="run-\d+"', dom))


def main(top: Path) -> bool:
    perfkit("stat", "BERT_tiny", "--threads", "1", "--out", top / "real")
    real = read_record(top / "real" / "latest.json")
    seconds, pages = {}, {}
    for runs in (100, 1000):
        fill(top / f"runs-{runs}", real, runs)
        seconds[runs], pages[runs] = render(top / f"runs-{runs}")
        print(f"{runs:5} runs: {seconds[runs]:5.1f} s of CPU, {pages[runs].stat().st_size / 1e6:.1f} MB")
    ratio = seconds[1000] / seconds[100]
    print(f"ratio {ratio:.1f} (at most {MOST_RATIO})")
    holds = ratio <= MOST_RATIO and pages[1000].stat().st_size < MOST_BYTES
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None:
        print("Chromium is not installed, so the page was not opened.")
        return holds
    opened = runs_in_browser(browser, pages[1000])
    print(f"Chromium opened it and found {opened} runs")
    return holds and opened == 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs and the pages")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main((parser.parse_args().keep or Path(scratch)).resolve()) else 1)
