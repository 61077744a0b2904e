"""What memory holds between steps, and what one step adds at its highest.

The option `watch` is the worker's `StartWatch`. The result's fields are those of `Memory` in record/start.py.
"""

from __future__ import annotations

import sys
from typing import Any

from . import Context


def run(context: Context) -> dict[str, Any]:
    result: dict[str, Any] = {"after": context.options["watch"].resident}
    if hasattr(sys.modules.get("torch"), "__version__"):
        from ..profiling.allocations import tensor_memory

        # A hook on the modules would make dynamo compile again.
        workload, marking = context.workload, not context.is_compiled
        result.update(tensor_memory(workload.step, context.synchronize, workload.module, marking))
    return result
