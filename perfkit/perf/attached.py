"""A perf that is attached to a process, switched off, until it is told to count."""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from perfkit import programs
from perfkit.perf.binary import Perf, environment
from perfkit.perf.trial import SEPARATOR

_PR_SET_PDEATHSIG = 1
_ACK_LIMIT_S = 60
_LIBC = ctypes.CDLL(None)


def stat_arguments(events: Sequence[str], output: Path) -> list[str]:
    return ["stat", "-x", SEPARATOR, "-o", str(output), *(word for event in events for word in ("-e", event))]


class AttachedPerf:
    """`arguments` start with the subcommand: `stat` or `record`. The worker opens `fifos` to switch it."""

    def __init__(self, perf: Perf, arguments: Sequence[str], pid: int, fifo_stem: Path) -> None:
        self.fifos = [f"{fifo_stem}.control", f"{fifo_stem}.ack"]
        self.complaint = ""
        for path in self.fifos:
            os.mkfifo(path, 0o600)
        theirs = [os.open(path, os.O_RDWR) for path in self.fifos]
        # perf alone holds the far ends, so its death shows at once, as EPIPE or the end of the file.
        self._control = os.open(self.fifos[0], os.O_WRONLY)
        self._ack = os.open(self.fifos[1], os.O_RDONLY)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = programs.start(
            [perf.path, *arguments, "-D", "-1", "--control", "fd:{},{}".format(*theirs), "-p", str(pid)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            env=environment(),
            pass_fds=theirs,
            # SIGINT is the one signal on which perf still writes its counts, should we be killed.
            start_new_session=True,
            preexec_fn=lambda: _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGINT),
        )
        self.pid = self._process.pid
        for fd in theirs:
            os.close(fd)

    def tell(self, command: str) -> bool:
        """Send `enable` or `disable`. The first acknowledgement also shows that perf has attached."""
        ack = select.poll()
        ack.register(self._ack, select.POLLIN)
        try:
            os.write(self._control, command.encode() + b"\n")
            return bool(ack.poll(_ACK_LIMIT_S * 1000) and os.read(self._ack, 16))
        except OSError:
            return False

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def finish(self) -> None:
        """Wait for perf to write its output. Call `interrupt` first: perf is slow to see its target go."""
        try:
            self._process.wait(_ACK_LIMIT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._errors.seek(0)
        lines = self._errors.read(4096).decode(errors="replace").splitlines()
        self.complaint = " ".join(line.strip() for line in lines if not line.startswith("Events "))[:300]
        programs.log_end(["perf"], self._process.returncode, self.complaint)
        self._errors.close()
        for fd in (self._control, self._ack):
            os.close(fd)
        for path in self.fifos:
            with contextlib.suppress(OSError):
                os.unlink(path)
