"""Bringing what the boards' threads hear to the caller's thread."""

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

from perfkit.measure.progress import Observer, Progress

_SHOW_S = 1.0
_MOST_WAITING_CHARACTERS = 16 << 20
_CALL_CHARACTERS = 512  # what a waiting call costs, beside its text


class Events:
    """The boards' progress is shown as one. A reader that stalls loses output, and holds up no board."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._latest: dict[str, tuple[Progress, float]] = {}
        self._shown_at = 0.0
        self._counting = threading.Lock()
        self._waiting_characters = self._dropped_characters = 0

    def pass_on(self, wait_s: float) -> None:
        with contextlib.suppress(queue.Empty):
            self.calls.get(timeout=wait_s)()
            for _ in range(self.calls.qsize()):
                self.calls.get()()
        if wait_s and self._latest and time.monotonic() - self._shown_at >= _SHOW_S:
            self._show()

    def post_output(self, text: str) -> None:
        with self._counting:
            if self._dropped_characters or self._waiting_characters >= _MOST_WAITING_CHARACTERS:
                if not self._dropped_characters:
                    self.calls.put(self._show_gap)
                self._dropped_characters += len(text)
                return
            self._waiting_characters += len(text) + _CALL_CHARACTERS
            self.calls.put(functools.partial(self._show_output, text))

    def progress(self, host: str, progress: Progress) -> None:
        self._latest[host] = (progress, time.monotonic())
        self._show()

    def _show_output(self, text: str) -> None:
        self.observer.output(text)
        with self._counting:
            self._waiting_characters -= len(text) + _CALL_CHARACTERS

    def _show_gap(self) -> None:
        with self._counting:
            dropped, self._dropped_characters = self._dropped_characters, 0
        self.observer.output(f"\n[perfkit dropped {dropped:,} characters of output here]\n")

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


class Relay(Observer):
    def __init__(self, host: str, events: Events) -> None:
        self._host = host
        self._events = events

    def progress(self, progress: Progress) -> None:
        self._events.calls.put(functools.partial(self._events.progress, self._host, progress))

    def output(self, text: str) -> None:
        self._events.post_output(text)

    def notice(self, message: str) -> None:
        self._events.calls.put(functools.partial(self._events.observer.notice, f"{self._host}: {message}"))

    def saved(self, path: Path) -> None:
        self._events.calls.put(functools.partial(self._events.observer.saved, path))
