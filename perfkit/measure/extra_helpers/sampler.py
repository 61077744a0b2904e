"""Attaches `perf record` for the pass that names kernels, and turns its samples into symbols."""

import shutil
import tempfile
from pathlib import Path

from perfkit.measure.extra_helpers import Helper
from perfkit.perf.attached import AttachedPerf
from perfkit.perf.sampling import SamplingFailed, read_symbols, record_arguments
from perfkit.record.codec import encode
from perfkit.worker.protocol import ExtraEnd, Json

_SECONDS = 1.5
_LEAST_SECONDS = 0.5
_HERTZ = 499  # a prime, so that it does not beat with the step or the scheduler's tick


class Sampler(Helper):
    _folder: Path | None = None
    _attached: AttachedPerf | None = None
    _problem = ""

    def start(self) -> Json:
        counting, min_time = self.record.counting, self.record.method.min_time
        if self.perf is None or counting.state != "working":
            self._problem = f"Sampling needs perf, which is {counting.state} here. Run `perfkit doctor`."
            return {}
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="perfkit-"))
            arguments = record_arguments(self._folder / "samples", _HERTZ)
            self._attached = AttachedPerf(self.perf, arguments, self.pid, self._folder / "record")
        except OSError as error:
            self._problem = f"perf record did not start: {error}"
            return {}
        if not self._attached.tell("disable"):
            self._problem = f"perf record did not start: {self._stop() or 'it printed nothing'}"
            return {}
        seconds = _SECONDS if min_time is None else min(_SECONDS, max(min_time, _LEAST_SECONDS))
        return {"fifos": self._attached.fifos, "seconds": seconds}

    def result(self, from_worker: ExtraEnd) -> ExtraEnd:
        complaint = self._stop()
        if from_worker["error"]:
            return from_worker
        if not (from_worker["data"] and self.perf and self._folder):
            return {**from_worker, "error": self._problem or f"perf record ended early: {complaint}"}
        try:
            symbols = read_symbols(self.perf, self._folder / "samples")
        except SamplingFailed as error:
            return {**from_worker, "error": str(error)}
        counting = self.record.counting
        user_only = not counting.superuser and (counting.paranoid or 0) >= 2
        user_only = user_only and all(symbol.library != "[kernel]" for symbol in symbols)
        sampled = {"symbols": encode(symbols), "hertz": _HERTZ, "user_only": user_only}
        return {**from_worker, "data": from_worker["data"] | sampled}

    def close(self) -> None:
        self._stop()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _stop(self) -> str:
        attached, self._attached = self._attached, None
        if attached is None:
            return ""
        attached.interrupt()
        attached.finish()
        return attached.complaint


HELPER = Sampler
