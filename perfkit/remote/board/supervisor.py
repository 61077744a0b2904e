"""The detached process that carries out a job on a board."""

import contextlib
import signal
import socket
import sys
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.measure.execute import execute
from perfkit.measure.plan import Plan
from perfkit.record.codec import decode
from perfkit.remote.board.event_stream import EventStream
from perfkit.remote.board.store import Job
from perfkit.remote.preflight import require_torch
from perfkit.remote.wire import Message


def main() -> None:
    job = Job(Path(sys.argv[2]))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # it may have been inherited as ignored
    result: Message = {"paths": [], "interrupted": False, "error": ""}
    events = EventStream(socket.socket(fileno=int(sys.argv[3])))
    try:
        plan = decode(Plan, job.read("plan"))
        require_torch(plan)
        outcome = execute(plan, events)
        result.update(paths=[str(path) for path in outcome.paths], interrupted=outcome.interrupted)
    except KeyboardInterrupt:
        result.update(interrupted=True)
    except (PerfkitError, OSError) as error:
        result.update(error=str(error))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(OSError):  # on a full disk, a follower still hears it
        job.write("result", result)
    events.finish(result)
