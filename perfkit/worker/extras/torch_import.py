"""Importing torch last of all, so that a crash there costs `doctor` nothing else."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from ..device import Device
from . import Context


def run(context: Context) -> dict[str, Any]:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:  # a bare folder called torch is no torch
        return {"state": "missing"}
    try:
        torch = importlib.import_module("torch")
    except (Exception, SystemExit) as error:
        return {"state": "broken", "problem": f"{type(error).__name__}: {error}"[:500]}
    Device("cpu", context.options.get("threads"), context.options.get("interop_threads")).set_up()
    for name in ("cuda", "xpu"):  # only a device that has started is described
        try:
            if (backend := getattr(torch, name, None)) and backend.is_available():
                backend.init()
        except Exception as error:
            print(f"torch could not start {name}: {error}", file=sys.stderr)
    return {"state": "imported"}
