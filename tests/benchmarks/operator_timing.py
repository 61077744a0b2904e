"""Time per call from `perfkit ops` over that from torch.utils.benchmark. The target is within 5% from 2 µs.

    python tests/benchmarks/operator_timing.py [--rounds N]

Both time the same tensors in one process, in alternation, so that the machine's drift falls on each alike.
The step and the loop are the worker's own; torch's timer gets the bare statement.
"""

import argparse
import statistics

import torch
from torch.utils.benchmark import Timer

from perfkit.worker.timing import Loop
from perfkit.worker.workloads.contract import Config
from perfkit.worker.workloads.operator import instantiate
from perfkit.worker.workloads.operators.calls import parse_call
from perfkit.worker.workloads.operators.catalog import builtin_tests
from perfkit.worker.workloads.operators.definition import Test

NAMES = (
    *("empty_dispatch", "sum_M128_N256", "add_N32768", "relu_N32768", "layer_norm_M128_N256"),
    *("softmax_M128_N256", "matmul_M128_N128_K128", "conv2d_N1_C16_K16_H28"),
)
TARGET, FLOOR_S = 0.05, 2e-6
WINDOW_S = 0.002  # shorter than a time slice, so that a busy machine spoils few windows


def ours(step, estimate_s):
    loop = Loop({"steps": None, "seconds": WINDOW_S, "least_steps": 5, "most_timings": 2000}, estimate_s)
    loop.run(step, None)
    return statistics.median(loop.timings())


def compare(test, rounds):
    instance = instantiate(test, Config())
    step, timer = instance.step(), Timer(test.operator.call, globals=instance.names)
    estimate_s = ours(step, ours(step, 1e-3))
    calls = max(5, int(WINDOW_S / estimate_s))
    pairs = [(ours(step, estimate_s), timer.timeit(calls).median) for _ in range(rounds)]
    return [statistics.median(column) for column in (*zip(*pairs, strict=True), [a / b for a, b in pairs])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    small = [Test(parse_call(f"aten.add.Tensor(floats({n}), floats({n}))"), {"N": n}, ()) for n in (16, 4096)]
    tests = [builtin_tests()["empty_loop"], *small, *(builtin_tests()[name] for name in NAMES)]
    print(f"{'test':28}{'perfkit µs':>12}{'torch µs':>12}{'ratio':>8}")
    missed = []
    for test in tests:
        ours_s, theirs_s, ratio = compare(test, rounds)
        print(f"{test.name:28}{ours_s * 1e6:12.3f}{theirs_s * 1e6:12.3f}{ratio:8.3f}", flush=True)
        if theirs_s >= FLOOR_S and abs(ratio - 1) > TARGET:
            missed.append(test.name)
    raise SystemExit(f"Not within {TARGET:.0%}: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
