"""The figures that a workload gives of itself, such as accuracy and time to first token."""

from __future__ import annotations

from typing import Any

from . import Context


def run(context: Context) -> dict[str, Any]:
    assert context.workload.afterwards is not None
    return dict(context.workload.afterwards())
