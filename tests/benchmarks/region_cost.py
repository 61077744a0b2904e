"""What one entry of `perfkit.region` costs, under `perfkit stat` and outside it.

python tests/benchmarks/region_cost.py
"""

import subprocess
import sys
import tempfile
import time

import perfkit

ENTRIES = 20_000


def microseconds(work):
    started = time.thread_time()
    for _ in range(ENTRIES):
        work()
    return 1e6 * (time.thread_time() - started) / ENTRIES


def enter():
    with perfkit.region("empty"):
        pass


def report(where):
    enter()
    cost, call = microseconds(enter), microseconds(time.thread_time)
    print(f"{where}: {cost:.2f} us of CPU time, or {cost / call:.0f} system calls", file=sys.stderr)


if __name__ == "__main__":
    report(sys.argv[1] if sys.argv[1:] else "outside perfkit")
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as out:
            stat = [sys.executable, "-m", "perfkit", "stat", "--out", out, "--"]
            subprocess.run(
                [*stat, sys.executable, __file__, "under perfkit"], stdout=subprocess.DEVNULL, check=True
            )
