"""Watching one process: its output, the sensors, the clock, and how it ends."""

import select
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from perfkit.measure.entries import Exited
from perfkit.measure.journal import Journal
from perfkit.measure.machine import oom_kills
from perfkit.measure.process.child import Child, Exit
from perfkit.measure.process.output import Output
from perfkit.measure.process.sensors import Sensors
from perfkit.measure.progress import Observer
from perfkit.measure.replay import signal_name
from perfkit.measure.stop import Stop
from perfkit.perf.binary import Perf
from perfkit.record.codec import encode
from perfkit.record.run import PHASES, Failure

_WAKE_S = 0.25
_SAMPLES_PER_DOUBLING = 12  # samples thin out as a run goes on, so a night's run keeps about 150
_SIGNAL_HINTS = {
    "SIGILL": "it met an instruction that this CPU lacks, or that the kernel forbids. Check that torch and "
    "its BLAS were built for this CPU; `perfkit doctor` compares them",
    "SIGSEGV": "native code touched invalid memory. --env PYTHONFAULTHANDLER=1 shows the Python line",
    "SIGKILL": "most often that is the kernel's out-of-memory killer, which `dmesg` would confirm",
}


@dataclass(frozen=True)
class Session:
    """What all the processes of a plan share."""

    observer: Observer
    stop: Stop
    perf: Perf | None
    # Takes the phase, and the seconds that this process has left, where they are known.
    show: Callable[[str, float | None], None]


class Watch:
    def __init__(self, child: Child, output: Output, journal: Journal, session: Session) -> None:
        self.cut_short: Failure | None = None
        self._child = child
        self._output = output
        self._journal = journal
        self._session = session
        self._sensors = Sensors(child.pid)
        self._oom_kills = oom_kills()
        self._timeout = journal.header.record.method.timeout
        self._started = self._phase_started = self._next_sample = self._next_show = time.monotonic()
        self._phase = ""
        self._ends_at: float | None = None
        self._children_rss_bytes = 0
        self._samples = 0

    def begin(self, name: str, pass_number: int = 0, *, has_perf: bool, left_s: float | None = None) -> None:
        self._journal.add({"kind": "begin", "name": name, "pass_number": pass_number, "has_perf": has_perf})
        self._children_rss_bytes = 0
        self.enter(name, left_s)

    def enter(self, name: str, left_s: float | None = None) -> None:
        if name in ("steady", "total") or not self._samples:
            self.sample(name)
        self._phase = name
        self._ends_at = None if left_s is None else time.monotonic() + left_s
        self._show()
        self._phase_started = time.monotonic()

    def sample(self, phase: str = "") -> None:
        if self._sensors.available:
            self._journal.add(self._sensors.sample(phase or self._phase))
            self._samples += 1
            self._next_sample = time.monotonic() + 2 ** (self._samples // _SAMPLES_PER_DOUBLING)

    def wait_for(self, fd: int | None) -> bool:
        """True once `fd` can be read. False once the process has ended, or must be ended."""
        while not self._must_end():
            poll = select.poll()
            for watched in (*self._output.open_fds, *([] if fd is None else [fd])):
                poll.register(watched, select.POLLIN)
            ready = [ready_fd for ready_fd, _ in poll.poll(1000 * self._patience_s())]
            for ready_fd in ready:
                if ready_fd != fd:
                    self._output.read(ready_fd)
            if fd in ready:
                return True
            if self._child.poll():
                return False
            self._tend()
        return False

    def finish(self, ended: Exit | None, *, expected: bool) -> None:
        """`ended` is None for a shared worker that lives on. An `expected` exit with 0 is no failure."""
        self._output.drain()
        if ended and -ended.code in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) and not self.cut_short:
            time.sleep(0.5)  # a shutdown signals every process, and ours may be yet to come
            self._must_end()
        failure = self.cut_short or (self._failure(ended, expected) if ended else None)
        open_phase = {}
        if ended:
            seconds = round(max(0, ended.at - self._phase_started), 6)
            open_phase = {"seconds": seconds, "peak_rss_bytes": ended.peak_rss_bytes}
        entry: Exited = {
            "kind": "exit",
            "code": ended.code if ended else None,
            "failure": encode(failure),
            "interrupted": failure is not None and failure.cause == "interrupted",
            "open_phase": open_phase,
            "stderr_tail": self._output.take_tail(),
            "reported": encode(self._output.reported),
        }
        self._journal.add(entry, durable=True)

    def _patience_s(self) -> float:
        if not self._output.open_fds:
            return 0.02  # it has closed its output, so it is about to end
        left_s = _WAKE_S if self._timeout is None else self._started + self._timeout - time.monotonic()
        return max(0, min(_WAKE_S, left_s))

    def _must_end(self) -> bool:
        if name := self._session.stop.signal:
            self.cut_short = Failure("interrupted", f"The run was interrupted by {name}.", signal=name)
        elif self._timeout is not None and time.monotonic() - self._started >= self._timeout:
            message = f"The workload timed out after {self._timeout:g} s. Raise --timeout, or leave it out."
            self.cut_short = Failure("timeout", message)
        return self.cut_short is not None

    def _tend(self) -> None:
        now = time.monotonic()
        if now >= self._sensors.due:
            rss_bytes = self._sensors.children_rss_bytes()
            if rss_bytes > self._children_rss_bytes * 1.01 and self._phase in PHASES:
                self._children_rss_bytes = rss_bytes
                self._journal.add({"kind": "children", "rss_bytes": rss_bytes})
        if now >= self._next_sample:
            self.sample()
        if now >= self._next_show:
            self._show()

    def _show(self) -> None:
        now = time.monotonic()
        self._next_show = now + 1
        self._session.show(self._phase, None if self._ends_at is None else max(0, self._ends_at - now))

    def _failure(self, ended: Exit, expected: bool) -> Failure | None:
        if ended.code >= 0:
            early = "" if expected else " before it was measured"
            message = f"The workload exited with status {ended.code}{early}."
            return None if expected and ended.code == 0 else Failure("exit", message)
        name = signal_name(-ended.code)
        hint = _SIGNAL_HINTS.get(name, signal.strsignal(-ended.code) or "no description")
        if name == "SIGKILL" and oom_kills() > self._oom_kills:
            hint = "the machine ran out of memory. Try a smaller --bs, or --dtype bf16"
        return Failure("signal", f"The workload was killed by {name}: {hint}.", signal=name)
