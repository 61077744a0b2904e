"""What timing the imports adds to the time to first batch that a profile reports.

    python tests/benchmarks/import_clock.py

It imports the same empty modules with and without the clock, in turns. The clock's own account of its cost is
taken out, as a profile does. What is left is scaled to the modules of torch, and held against their time.
Exits 1 when that is over 0.5%.
"""

import compileall
import sys
import tempfile
import time
from pathlib import Path

from perfkit.worker.start.clock import ImportClock

# Rounds are short, so that the quickest of them is one that no other process interrupted.
MODULES, ROUNDS, MOST_SHARE = 20, 300, 0.005


def import_s(clock):
    for name in [name for name in sys.modules if name.startswith("empty")]:
        del sys.modules[name]
    started = time.perf_counter()
    if clock:
        clock.start()
    __import__("empty")
    if clock:
        clock.stop()
        clock.remove()
    return time.perf_counter() - started, clock.cost_s if clock else 0


def main():
    known, started = len(sys.modules), time.process_time()
    import torch  # noqa: F401

    torch_s, modules = time.process_time() - started, len(sys.modules) - known
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.py").write_text("".join(f"import empty{n}\n" for n in range(MODULES - 1)))
        for n in range(MODULES - 1):
            Path(folder, f"empty{n}.py").touch()
        compileall.compile_dir(folder, quiet=1)
        sys.path.insert(0, folder)
        rounds = [(import_s(None), import_s(ImportClock())) for _ in range(ROUNDS)]
    (plain_s, _), (watched_s, cost_s) = map(min, zip(*rounds, strict=True))
    for label, added_s in (("in all", watched_s - plain_s), ("reported", watched_s - cost_s - plain_s)):
        share = added_s / MODULES * modules / torch_s
        print(f"{label:9} {added_s / MODULES * 1e6:.1f} µs a module: {share:.2%} of importing torch")
    return share > MOST_SHARE


if __name__ == "__main__":
    sys.exit(main())
