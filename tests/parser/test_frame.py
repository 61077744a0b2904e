"""perf's output as a frame."""

import math

import pytest

from perfkit._vendor.perf_stat_parser import parse
from perfkit.analysis.perf_frame import perf_frame


def frame_of(count):
    return perf_frame(
        parse(f"1.25,msec,task-clock,9,100.00\n{count},,cycles,9,50.00\n<not counted>,,cs,0,0.00\n")
    )


def test_an_ordinary_frame_is_numeric():
    frame = frame_of(7)
    assert " ".join(frame) == "run event value status unit running_pct stddev_pct time_s scope cgroup"
    assert {str(frame[name].dtype) for name in ("value", "running_pct", "stddev_pct", "time_s")} == {
        "float64"
    }
    assert frame["value"].sum() == 8.25
    assert frame["unit"].isna().tolist() == [False, True, True]
    assert frame.attrs["elapsed_s"] == []


@pytest.mark.parametrize("count", [2**53 + 1, 2**63 + 1, 2**64 - 1, 10**25 + 1])
def test_no_digit_is_lost(count):
    clock, cycles, missing = frame_of(count)["value"]
    assert (clock, int(cycles)) == (1.25, count)
    assert math.isnan(missing)


def test_elapsed_times_are_indexed_by_run():
    cut = "Performance counter stats for 'a':\n  5      cycles\n"
    assert perf_frame(parse(f"{cut}{cut}2.5 seconds time elapsed\n{cut}")).attrs["elapsed_s"] == [None, 2.5]
