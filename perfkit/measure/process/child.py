"""The measured process: held at birth, released, and ended with all that it started."""

import contextlib
import marshal
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perfkit import programs

# Every descendant inherits this variable, so even one that left our session can be found.
MARKER = "PERFKIT_PROCESS"


@dataclass(frozen=True)
class Exit:
    code: int  # minus the signal's number, when one ended it
    at: float  # on the monotonic clock
    peak_rss_bytes: int | None  # None when it is no more than what the process was born with
    born_rss_bytes: int


class Child:
    """perf exits 0 when its child is killed, so the workload must descend from us, not from perf."""

    def __init__(self, cpus: set[int] | None, *, pass_fds: Sequence[int] = (), command: bool = False) -> None:
        gate, self._gate = os.pipe()
        report, their_report = os.pipe()
        self._kept = command
        self._token = os.urandom(8).hex()
        self._exit: Exit | None = None
        self._argv: Sequence[str] = ["hold.py"]
        hold = [sys.executable, "-I", "-S", str(Path(__file__).with_name("hold.py"))]
        self._process = programs.start(
            [*hold, str(gate), str(their_report), str(int(command))],
            stdin=None if command else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=(gate, their_report, *pass_fds),
            start_new_session=True,  # a dropped terminal must not reach it
        )
        os.close(gate)
        os.close(their_report)
        assert self._process.stdout and self._process.stderr
        self.stdout, self.stderr = self._process.stdout.fileno(), self._process.stderr.fileno()
        self._report = os.fdopen(report, "rb", buffering=0)
        self.pid, self._born_rss_bytes = map(int, self._report.readline().split())
        if not command:
            self._born_rss_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        if cpus:
            os.sched_setaffinity(self.pid, cpus)

    def release(self, path: str, argv: Sequence[str], env: dict[str, str]) -> float:
        """Returns the moment of launch, on the monotonic clock, which every process shares."""
        self._argv = argv
        programs.log_start(argv)
        with open(self._gate, "wb", buffering=0) as gate:
            self._gate = -1
            gate.write(marshal.dumps((path, list(argv), {**env, MARKER: self._token})))
            return time.monotonic()

    def poll(self) -> Exit | None:
        return self._exit or self._reap(os.WNOHANG)

    def send(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def end(self, *, spare_descendants: bool = False) -> Exit:
        if not spare_descendants:
            self.send(signal.SIGKILL)
            self._kill_marked()
        if self._exit is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        ended = self._exit or self._reap(0)
        assert ended is not None
        return ended

    def close(self) -> None:
        if self._gate >= 0:
            os.close(self._gate)
        for stream in (self._report, self._process.stdout, self._process.stderr):
            if stream:
                stream.close()

    def _reap(self, flags: int) -> Exit | None:
        pid, status, usage = os.wait4(self._process.pid, flags)
        if pid == 0:
            return None
        self._process.returncode = 0  # tells Popen that it has nothing left to wait for
        peak_bytes, at = usage.ru_maxrss * 1024, time.monotonic()
        if self._kept:
            words = self._report.readline().split()
            status, peak_bytes, at = (
                (int(words[0]), int(words[1]), float(words[2])) if words else (status, 0, at)
            )
        # Before exec, the process went on to touch a little more than it reported.
        born_bytes = self._born_rss_bytes + (1 << 20)
        own_peak = peak_bytes if peak_bytes > born_bytes else None
        self._exit = Exit(os.waitstatus_to_exitcode(status), at, own_peak, born_bytes)
        programs.log_end(self._argv, self._exit.code)
        return self._exit

    def _kill_marked(self) -> None:
        mark = f"{MARKER}={self._token}".encode()
        for _ in range(10):  # one may fork as we look
            found = False
            for name in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError), open(f"/proc/{name}/environ", "rb", buffering=0) as file:
                    if mark in file.readall():
                        os.kill(int(name), signal.SIGKILL)
                        found = True
            if not found:
                return
            time.sleep(0.02)
