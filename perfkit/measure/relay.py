"""Calling an observer from a thread, so that a slow reader of our output never holds up the measuring."""

import codecs
import functools
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perfkit.measure.progress import Observer, Progress
from perfkit.measure.stop import Stop, start_thread

_MOST_WAITING_BYTES = 16 << 20
_CALL_BYTES = 512  # what a waiting call costs, beside its data
_PARTING_S = 1


@dataclass(frozen=True)
class _Call:
    make: Callable[[], None]
    size_bytes: int = 0
    is_output: bool = False


class Relay(Observer):
    """The thread sleeps until there is something to pass on. When too much waits, the oldest output goes."""

    def __init__(self, observer: Observer, stop: Stop) -> None:
        self.dropped_bytes = 0
        self._observer = observer
        self._stop = stop
        self._changed = threading.Condition()
        self._calls: deque[_Call] = deque()
        self._overdue: deque[_Call] = deque()  # notices from among the output that was dropped
        self._waiting_bytes = 0
        self._gap_bytes = 0
        self._busy = self._closed = self._abandoned = False
        self._error: Exception | None = None
        start_thread(self._pass_on)

    def progress(self, progress: Progress) -> None:
        self._post(_Call(functools.partial(self._observer.progress, progress), _CALL_BYTES))

    def notice(self, message: str) -> None:
        self._post(_Call(functools.partial(self._observer.notice, message)))

    def saved(self, path: Path) -> None:
        self._post(_Call(functools.partial(self._observer.saved, path)))

    def printed(self, data: bytes, decoder: codecs.IncrementalDecoder) -> None:
        """Empty data is the end of the stream."""

        def output() -> None:
            if text := decoder.decode(data, final=not data):
                self._observer.output(text)

        self._post(_Call(output, len(data) + _CALL_BYTES, is_output=True))

    def settle(self, limit_s: float) -> bool:
        """True once the observer has heard everything."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._busy or self._has_work()), limit_s)

    def abandon_if_stalled(self) -> None:
        """For a run that was cut short, which must end even if nobody reads its output."""
        self._abandoned = not self.settle(_PARTING_S)
        if self._abandoned:
            with self._changed:
                self._shed(0)

    def close(self) -> None:
        """Waits for the reader, as any program would, unless the run was cut short."""
        deadline = float("inf")
        while not self.settle(0.1) and time.monotonic() < deadline:
            if self._abandoned or self._stop.signal:
                deadline = min(deadline, time.monotonic() + _PARTING_S)
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._error:
            raise self._error

    def _post(self, call: _Call) -> None:
        with self._changed:
            self._calls.append(call)
            self._waiting_bytes += call.size_bytes
            self._shed(_MOST_WAITING_BYTES)
            self._changed.notify_all()

    def _shed(self, most_bytes: int) -> None:
        while self._waiting_bytes > most_bytes:
            call = self._take()
            if call.is_output:
                self._gap_bytes += call.size_bytes - _CALL_BYTES
                self.dropped_bytes += call.size_bytes - _CALL_BYTES
            elif not call.size_bytes:
                self._overdue.append(call)

    def _take(self) -> _Call:
        call = self._calls.popleft()
        self._waiting_bytes -= call.size_bytes
        return call

    def _has_work(self) -> bool:
        return bool(self._calls or self._overdue or self._gap_bytes)

    def _pass_on(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed or self._has_work())
                if self._closed:
                    return
                self._busy = True
                gap_bytes, self._gap_bytes = self._gap_bytes, 0
                call = self._overdue.popleft() if self._overdue else self._take() if self._calls else None
            try:
                if gap_bytes:
                    self._observer.output(f"\n[perfkit dropped {gap_bytes:,} bytes of output here]\n")
                if call:
                    call.make()
            except Exception as error:  # raised in the caller's thread, once the records are safe
                self._error = self._error or error
