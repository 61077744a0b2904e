"""Show that a million interval rows parse in at most 10× pandas.read_csv's time, and grow linearly.

    python tests/benchmarks/parser_speed.py [ROWS]

Times are CPU seconds, the least of three. Exits 1 if a target is missed.
"""

import random
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import pandas as pd

from perfkit._vendor.perf_stat_parser import read
from perfkit.analysis.perf_frame import perf_frame

MAX_RATIO = 10
MAX_GROWTH = 1.5  # in cost per row, over ten times the rows
EVENTS = ("task-clock", "page-faults", "cycles", "instructions", "branches")
LINES = {
    "csv": "{time:16.9f},{value},{unit},{event},{runtime},{running:.2f},{metric:.3f},M/sec\n",
    "human": "{time:16.9f} {value:>18,} {unit:4} {event:32} # {metric:8.3f} M/sec    ({running:.2f}%)\n",
    "json": '{{"interval" : {time:.9f}, "counter-value" : "{value:f}", "unit" : "{unit}", '
    '"event" : "{event}", "event-runtime" : {runtime}, "pcnt-running" : {running:.2f}, '
    '"metric-value" : {metric:f}, "metric-unit" : "M/sec"}}\n',
}


def write(path, form, rows):
    draw = random.Random(0)
    with path.open("w") as file:
        for index in range(rows):
            interval, event = divmod(index, len(EVENTS))
            fields = {
                "time": (interval + 1) * 0.100123457,
                "value": draw.randrange(10**9) if event else draw.randrange(10**4) / 100,
                "unit": "" if event else "msec",
                "event": EVENTS[event],
                "runtime": draw.randrange(10**8),
                "running": draw.uniform(50, 100),
                "metric": draw.uniform(0, 999),
            }
            file.write(LINES[form].format_map(fields))


def seconds(function, path, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(path)
        times.append(time.process_time() - start)
    return min(times)


def to_frame(path):
    return perf_frame(read(path))


def peak_bytes(path):
    tracemalloc.start()
    to_frame(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "intervals"
        per_row_s, per_row_bytes = [], []
        for size in (rows // 100, rows // 10, rows):
            write(path, "csv", size)
            assert len(to_frame(path)) == size
            per_row_s.append(seconds(to_frame, path) / size)
            line = f"csv   {size:>9,} rows  {per_row_s[-1] * 1e6:5.2f} µs a row"
            if size < rows:  # tracing a million rows takes minutes
                per_row_bytes.append(peak_bytes(path) / size)
                line += f"  {per_row_bytes[-1]:.0f} bytes a row at peak"
            print(line)
        pandas_s = seconds(lambda path: pd.read_csv(path, header=None), path)
        for form in ("human", "json"):
            size = rows // 10
            write(path, form, size)
            print(f"{form:5} {size:>9,} rows  {seconds(to_frame, path, 1) / size * 1e6:5.2f} µs a row")
    ratio = per_row_s[-1] * rows / pandas_s
    growth = max(per_row_s[-1] / per_row_s[-2], per_row_bytes[-1] / per_row_bytes[-2])
    print(f"{ratio:.1f}× pandas.read_csv ({pandas_s:.2f} s); target {MAX_RATIO}×")
    print(f"{growth:.2f}× the cost per row at ten times the rows; target {MAX_GROWTH}×")
    return 0 if ratio <= MAX_RATIO and growth <= MAX_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
