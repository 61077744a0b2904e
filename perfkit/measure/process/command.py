"""Measuring one process of a plain command."""

import contextlib
import signal
import time

from perfkit.measure.journal import Journal
from perfkit.measure.prepare import Prepared
from perfkit.measure.process.child import Child, Exit
from perfkit.measure.process.output import Output
from perfkit.measure.process.perfs import Perfs
from perfkit.measure.process.watch import Session, Watch

_GRACE_S = 2


def measure_command(prepared: Prepared, journal: Journal, session: Session) -> None:
    with contextlib.ExitStack() as cleanup:
        child = Child(prepared.cpus, command=True)
        cleanup.callback(child.close)
        cleanup.callback(child.end, spare_descendants=True)
        perfs = Perfs(session.perf, journal, ["total.0"], child.pid)
        cleanup.callback(perfs.collect)
        perfs.drop_fifos()
        output = Output(child.stdout, child.stderr, session.observer, search=True)
        watch = Watch(child, output, journal, session)
        watch.begin("total", has_perf=True)
        perfs.enable("total.0")
        launched = child.release(prepared.program, prepared.case.command, prepared.env)
        watch.wait_for(None)
        if watch.cut_short:
            _ask_to_end(child)
        # A command that succeeded may have started a daemon on purpose.
        succeeded = not watch.cut_short and (seen := child.poll()) is not None and seen.code == 0
        ended = child.end(spare_descendants=succeeded)
        perfs.collect()
        _journal_total(journal, ended, launched, finished=not watch.cut_short)
        watch.finish(ended, expected=True)


def _ask_to_end(child: Child) -> None:
    child.send(signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_S
    while child.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)


def _journal_total(journal: Journal, ended: Exit, launched: float, *, finished: bool) -> None:
    seconds = round(max(0, ended.at - launched), 9)
    peak_bytes = ended.peak_rss_bytes or ended.born_rss_bytes
    journal.add({"kind": "end", "seconds": seconds, "peak_rss_bytes": peak_bytes, "finished": finished})
    if ended.peak_rss_bytes is None:
        message = "The command used less memory than its launcher, so its peak is an upper bound."
        journal.add({"kind": "warning", "message": message})
