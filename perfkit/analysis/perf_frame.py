"""perf's own output as a frame."""

import math

import pandas as pd

from perfkit._vendor.perf_stat_parser import Output

_LARGEST_EXACT_FLOAT = 2**53
_DTYPES = {"run": "int64", "running_pct": "float64", "stddev_pct": "float64", "time_s": "float64"}


def perf_frame(output: Output) -> pd.DataFrame:
    """One row per printed count.

    `value` is float64, unless that would round a count: then it holds Python's own numbers.
    `attrs["elapsed_s"][run]` is a run's elapsed time. The list ends with the last run that printed
    one, so it is empty for the -x and -j forms.
    """
    columns = {
        name: _values(cells) if name == "value" else pd.Series(cells, dtype=_DTYPES.get(name, "object"))
        for name, cells in output.rows.columns.items()
    }
    frame = pd.DataFrame(columns, copy=False)
    elapsed_s = [run.elapsed_s for run in output.runs]
    while elapsed_s and elapsed_s[-1] is None:
        elapsed_s.pop()
    frame.attrs["elapsed_s"] = elapsed_s
    return frame


def _values(cells: list[int | float | None]) -> "pd.Series[float]":
    values = pd.Series(cells, dtype="float64")
    if values.max() >= _LARGEST_EXACT_FLOAT:
        return pd.Series([math.nan if cell is None else cell for cell in cells], dtype="object")
    return values
