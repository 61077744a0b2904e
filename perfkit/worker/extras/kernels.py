"""More steady steps, while the supervisor's `perf record` samples them."""

from __future__ import annotations

import os
import time
from typing import Any

from ..switch import Switch
from . import Context


def run(context: Context) -> dict[str, Any]:
    switch = Switch(context.options.get("fifos"))
    try:
        switch.on()
        if not switch.alive:
            return {}  # the supervisor knows why
        before, started, steps = os.times(), time.perf_counter(), 0
        # In blocks, so that a very short step is not outweighed by reading the clock.
        block = max(1, int(0.001 / context.step_s)) if context.step_s else 1
        try:
            while not steps or time.perf_counter() - started < context.options["seconds"]:
                for _ in range(block):
                    context.workload.step()
                context.synchronize()
                steps += block
            seconds, after = time.perf_counter() - started, os.times()
        finally:
            switch.off()
    finally:
        switch.close()
    return {
        "steps": steps,
        "seconds": round(seconds, 6),
        "user_s": round(after.user - before.user, 3),
        "system_s": round(after.system - before.system, 3),
    }
