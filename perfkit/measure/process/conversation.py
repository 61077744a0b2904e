"""The supervisor's side of the talk with a worker."""

import importlib
from collections.abc import Callable
from typing import Any

from perfkit.measure.extra_helpers import Helper
from perfkit.measure.journal import Entry, Journal
from perfkit.measure.process.perfs import Perfs
from perfkit.measure.process.watch import Session, Watch
from perfkit.record.extras import EXTRAS
from perfkit.record.run import TTFB_PHASES


class Conversation:
    """Journals each message, and answers it. The worker waits meanwhile, outside any phase."""

    def __init__(
        self, journal: Journal, session: Session, perfs: Perfs, watch: Watch, pid: int, job: dict[str, Any]
    ) -> None:
        self._journal = journal
        self._session = session
        self._perfs = perfs
        self._watch = watch
        self._pid = pid
        self._job = job
        self._helper: Helper | None = None

    def hold(self, receive: Callable[[Watch], Entry | None], send: Callable[[Entry], None]) -> bool:
        """False when the worker ended, or had to be ended, before it was done."""
        try:
            while message := receive(self._watch):
                self._perfs.drop_fifos()
                if message["kind"] == "done":
                    return True
                send(self._answer(message))
            return False
        finally:
            if self._helper:
                self._helper.close()

    def _answer(self, message: Entry) -> dict[str, Any]:
        kind = message["kind"]
        if kind == "begin":
            name, number = message["name"], message["pass_number"]
            if name == "warmup":
                self._perfs.collect(TTFB_PHASES)  # a board is short of memory, and these have done their work
            has_perf = f"{name}.{number}" in self._perfs.slots
            self._watch.begin(name, number, has_perf=has_perf, left_s=self._left_s(message))
            return {}
        if kind == "extra_end" and self._helper:
            message |= self._helper.result(message)
            self._helper.close()
            self._helper = None
        self._journal.add(message)
        if kind == "measured":
            self._watch.sample()
            self._watch.enter("collecting")
            self._perfs.collect()
        elif kind == "extra_begin":
            self._watch.enter(message["name"])
            self._helper = _helper(message["name"], self._session, self._journal, self._pid)
            return self._helper.start() if self._helper else {}
        return {}

    def _left_s(self, begin: Entry) -> float | None:
        if "expected_s" not in begin:
            return None
        passes = self._job["passes"]
        if begin["name"] == "steady":
            return float(begin["expected_s"] * (passes - begin["pass_number"]))
        steady = self._job["steady"]
        pass_s = max(steady["seconds"], (steady["steps"] or steady["least_steps"]) * begin["step_s"])
        return float(begin["expected_s"] + passes * pass_s)


def _helper(name: str, session: Session, journal: Journal, pid: int) -> Helper | None:
    module = EXTRAS[name].helper if name in EXTRAS else ""
    if not module:
        return None
    helper: type[Helper] = importlib.import_module(f"perfkit.measure.extra_helpers.{module}").HELPER
    return helper(session.perf, journal.header.record, pid)
