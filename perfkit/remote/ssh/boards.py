"""Carrying out a plan on one board or several at once, over ssh."""

import contextlib
import functools
import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.measure.execute import Outcome
from perfkit.measure.plan import Plan
from perfkit.measure.progress import Observer, Progress
from perfkit.measure.stop import Stop
from perfkit.record.storage import prepare_folder
from perfkit.remote.find_python import wanted_python
from perfkit.remote.routes import remember_route
from perfkit.remote.ssh.connection import Connection
from perfkit.remote.ssh.host_labels import HostLabels
from perfkit.remote.ssh.session import config_options
from perfkit.remote.ssh.transfer import Transfer

_WAKE_S = 0.1
_SHOW_S = 1.0


def execute_on_boards(
    plan: Plan, hosts: Sequence[str], observer: Observer, *, ssh_config: str | None = None, stop: bool = False
) -> Outcome:
    """Starts the plan on each board, or rejoins it. With `stop`, ends it there and collects what there is.

    Raises PerfkitError when no board gave a record.
    """
    hosts = list(dict.fromkeys([hosts] if isinstance(hosts, str) else hosts))
    _check(plan, hosts)
    transfer = Transfer(plan)
    prepare_folder(Path(plan.out))
    events, labels = _Events(observer), HostLabels(hosts)
    boards = [Connection(host, transfer, labels, _Relay(host, events), stop=stop) for host in hosts]
    with config_options(ssh_config) as options, Stop() as signalled, ThreadPoolExecutor(len(boards)) as pool:
        # Several prompts for passwords cannot share one terminal.
        batch = ["-oBatchMode=yes"] if len(boards) > 1 else []
        runs = [pool.submit(board.run, [*options, *batch]) for board in boards]
        try:
            while not signalled.signal and not all(run.done() for run in runs):
                events.pass_on(_WAKE_S)
        finally:
            for board in boards:
                board.leave()
        outcomes = [run.result() for run in runs]
    events.pass_on(0)
    for board, outcome in zip(boards, outcomes, strict=True):
        if outcome.paths:
            remember_route(Path(plan.out), outcome.paths, board.host, ssh_config)
        if signalled.signal and outcome.interrupted:
            observer.notice(_left(board))
    paths = tuple(path for outcome in outcomes for path in outcome.paths)
    problems = tuple(problem for outcome in outcomes for problem in outcome.problems)
    interrupted = any(outcome.interrupted for outcome in outcomes)
    if problems and not paths and not interrupted:
        raise PerfkitError("\n".join(problems))
    return Outcome(tuple(dict.fromkeys(paths)), interrupted, problems)


def _check(plan: Plan, hosts: Sequence[str]) -> None:
    if not hosts or not all(isinstance(host, str) and host.strip() and "\0" not in host for host in hosts):
        raise PerfkitError("--host needs a name that ssh knows, such as board or me@192.168.1.7.")
    if "\n" in (wanted_python(plan) or ""):
        raise PerfkitError("--python holds a line break. Give the path of the board's interpreter.")
    if len(hosts) > 1 and plan.method.label:
        raise PerfkitError("--label would give every board the same name. Leave it out, or give one --host.")
    if len(hosts) > 1 and plan.outputs:
        raise PerfkitError(f"Every board would write {plan.outputs[0]}. Give one --host.")


def _left(board: Connection) -> str:
    if board.client.running:
        return (
            f"The run is still going on {board.host}. The same command rejoins it, or collects it once it "
            "has finished; add --stop to stop it."
        )
    return f"No run was seen going on {board.host}. The same command starts one, or collects what is there."


class _Events:
    """Brings what the boards' threads hear to the caller's thread, with their progress as one."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._latest: dict[str, tuple[Progress, float]] = {}
        self._shown_at = 0.0

    def pass_on(self, wait_s: float) -> None:
        with contextlib.suppress(queue.Empty):
            self.calls.get(timeout=wait_s)()
            for _ in range(self.calls.qsize()):
                self.calls.get()()
        if wait_s and self._latest and time.monotonic() - self._shown_at >= _SHOW_S:
            self._show()

    def progress(self, host: str, progress: Progress) -> None:
        self._latest[host] = (progress, time.monotonic())
        self._show()

    def _show(self) -> None:
        """A board speaks only at a new phase, so the clock runs here."""
        now = self._shown_at = time.monotonic()
        host, (newest, _) = max(self._latest.items(), key=lambda item: item[1][1])
        aged = [(progress, now - heard_at) for progress, heard_at in self._latest.values()]
        lefts_s = [max(0, p.left_s - age_s) for p, age_s in aged if p.left_s is not None]
        self.observer.progress(
            Progress(
                f"{newest.title} on {host}",
                newest.phase,
                done=sum(progress.done for progress, _ in aged),
                total=sum(progress.total for progress, _ in aged),
                elapsed_s=max(progress.elapsed_s + age_s for progress, age_s in aged),
                left_s=max(lefts_s) if len(lefts_s) == len(aged) else None,
            )
        )


class _Relay(Observer):
    def __init__(self, host: str, events: _Events) -> None:
        self._host = host
        self._events = events

    def progress(self, progress: Progress) -> None:
        self._events.calls.put(functools.partial(self._events.progress, self._host, progress))

    def output(self, text: str) -> None:
        self._events.calls.put(functools.partial(self._events.observer.output, text))

    def notice(self, message: str) -> None:
        self._events.calls.put(functools.partial(self._events.observer.notice, f"{self._host}: {message}"))

    def saved(self, path: Path) -> None:
        self._events.calls.put(functools.partial(self._events.observer.saved, path))
