"""Holds a new process until perf has attached, then becomes the workload.

Run as `python -I -S hold.py GATE_FD REPORT_FD KEEP`. The release is the workload's description, read from
the gate. With KEEP, this process stays as the parent and reports the end: Linux starts a child's peak
memory at its parent's, and the supervisor's would hide a small command's.
"""

import _signal  # type: ignore[import-not-found,unused-ignore]  # `signal` would import enum
import ctypes
import marshal
import os
import sys
import time

_PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _signal.SIGKILL)


def _become_workload(gate: int, report: int) -> None:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGINT):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"500")  # when memory runs out, the supervisor must be left to say so
    except OSError:
        pass
    with open("/proc/self/statm", "rb") as file:
        rss_bytes = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    os.write(report, b"%d %d\n" % (os.getpid(), rss_bytes))
    with open(gate, "rb") as file:
        release = file.read()
    if not release:
        os._exit(1)
    path, argv, env = marshal.loads(release)
    try:
        os.execve(path, argv, env)
    except OSError as error:
        os.write(2, f"{argv[0]}: {error.strerror}\n".encode(errors="replace"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _main() -> None:
    gate, report, keep = map(int, sys.argv[1:])
    os.set_inheritable(report, False)
    _die_with_parent()
    if not keep:
        _become_workload(gate, report)
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        _die_with_parent()
        _become_workload(gate, report)
    _, status, usage = os.wait4(child, 0)
    os.write(report, b"%d %d %.9f\n" % (status, usage.ru_maxrss * 1024, time.monotonic()))
    os._exit(0)


if __name__ == "__main__":
    _main()
