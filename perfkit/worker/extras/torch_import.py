"""Importing torch last of all, so that a crash there costs `doctor` nothing else."""

from __future__ import annotations

import importlib.util
from typing import Any

from ..device import Device
from . import Context


def run(context: Context) -> dict[str, Any]:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:  # a bare folder called torch is no torch
        return {"state": "missing"}
    try:
        importlib.import_module("torch")
    except (Exception, SystemExit) as error:
        return {"state": "broken", "problem": f"{type(error).__name__}: {error}"[:500]}
    Device("cpu", context.options.get("threads"), context.options.get("interop_threads")).set_up()
    return {"state": "imported"}
