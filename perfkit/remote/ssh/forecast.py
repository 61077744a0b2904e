"""Progress in the laptop's time. A machine's own clock counts instructions, and so says little of it."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path

from perfkit.measure.plan import Plan
from perfkit.measure.process.job import EMULATED_STEADY_STEPS, EMULATED_WARMUP_STEPS
from perfkit.measure.progress import Observer, Progress

_LONG_S = 3600


class Forecast(Observer):
    """Says so, as soon as a case's first step shows that the run will take an hour or more."""

    def __init__(self, observer: Observer, plan: Plan, clock: Callable[[], float] = time.monotonic) -> None:
        method = plan.method
        warmup = EMULATED_WARMUP_STEPS if method.warmup is None else method.warmup
        steps = (
            1 + warmup + (method.iterations or EMULATED_STEADY_STEPS) if method.last_phase == "steady" else 1
        )
        self._steps = steps * method.repeat + len(method.extras)  # an extra takes a step or more
        self._observer = observer
        self._clock = clock
        self._started = clock()
        self._first_step: tuple[str, float] | None = None  # whose it is, and when it began
        self._told: set[str] = set()

    def progress(self, progress: Progress) -> None:
        self.tick()
        if progress.phase != "first":
            self._first_step = None
        elif self._first_step is None:
            self._first_step = (progress.title, self._clock())
        elapsed_s = self._clock() - self._started
        self._observer.progress(dataclasses.replace(progress, elapsed_s=elapsed_s, left_s=None))

    def tick(self) -> None:
        if self._first_step is None:
            return
        title, since = self._first_step
        step_s = self._clock() - since
        if step_s * self._steps >= _LONG_S and title not in self._told:
            self._told.add(title)
            self._observer.notice(
                f"The first step of {title} has taken {step_s:.0f} s so far, and the run has {self._steps} "
                "steps or more, so it may take hours. To shorten it, press Ctrl-C, and give a smaller model "
                "or input, or --warmup 0 --iterations 1."
            )

    def output(self, text: str) -> None:
        self._observer.output(text)

    def notice(self, message: str) -> None:
        self._observer.notice(message)

    def saved(self, path: Path) -> None:
        self._observer.saved(path)
