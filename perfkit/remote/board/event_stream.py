"""A detached supervisor's news, for whoever follows it. A slow or dead link never holds up the measuring."""

import contextlib
import json
import signal
import socket
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from perfkit.measure.progress import Observer, Progress
from perfkit.record.codec import encode
from perfkit.remote.board.control_socket import is_ours
from perfkit.remote.wire import Message, frame

_MOST_MESSAGES = 400
_MOST_HELD_CHARACTERS = 1 << 16
_DRAIN_S = 10


class EventStream(Observer):
    """Its threads sleep in the kernel until there is news, and during `steady` there is none."""

    def __init__(self, listener: socket.socket) -> None:
        self._posted = threading.Condition()
        self._messages: deque[tuple[int, float, Message]] = deque(maxlen=_MOST_MESSAGES)
        self._count = 0
        self._followers: list[threading.Thread] = []
        self._step: tuple[str, str, int] | None = None
        self._held_output = ""
        # Threads inherit the mask. A signal must reach the main thread, to cut its waits short.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=self._admit, args=(listener,), daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def progress(self, progress: Progress) -> None:
        step = (progress.title, progress.phase, progress.done)
        if step != self._step:
            self._release_output()
            self._step = step
            self._post("progress", progress=encode(progress))
        elif progress.phase != "steady":
            self._release_output()

    def output(self, text: str) -> None:
        self._held_output += text
        if len(self._held_output) > 2 * _MOST_HELD_CHARACTERS:
            self._held_output = "[earlier output left out]\n" + self._held_output[-_MOST_HELD_CHARACTERS:]

    def notice(self, message: str) -> None:
        self._post("notice", message=message)

    def saved(self, path: Path) -> None:
        self._release_output()
        self._post("record", path=str(path))

    def finish(self, result: Message) -> None:
        self._release_output()
        self._post("finished", result=result)
        deadline = time.monotonic() + _DRAIN_S
        for follower in list(self._followers):
            follower.join(max(0, deadline - time.monotonic()))

    def _release_output(self) -> None:
        if self._held_output:
            self._post("output", text=self._held_output)
            self._held_output = ""

    def _post(self, kind: str, **fields: Any) -> None:
        with self._posted:
            self._count += 1
            self._messages.append((self._count, time.monotonic(), {"kind": kind, **fields}))
            self._posted.notify_all()

    def _admit(self, listener: socket.socket) -> None:
        while True:
            connection, _ = listener.accept()
            follower = threading.Thread(target=self._serve, args=(connection,), daemon=True)
            follower.start()
            self._followers.append(follower)

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError):
            if not is_ours(connection):
                return
            text, (session,), _, _ = socket.recv_fds(connection, 4096, 1)
            with open(session, "wb") as stream:
                greeting = json.loads(text)
                if greeting["stop"]:
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                seen, kind = greeting["seen"], ""
                while kind != "finished":
                    seen, message = self._next_after(seen)
                    stream.write(frame(message))
                    stream.flush()
                    kind = message["kind"]

    def _next_after(self, seen: int) -> tuple[int, Message]:
        with self._posted:
            while self._count <= seen:
                self._posted.wait()
            number, posted, message = next(entry for entry in self._messages if entry[0] > seen)
        message = {**message, "number": number, "age_s": time.monotonic() - posted}
        if message["kind"] == "record":
            message["text"] = Path(message.pop("path")).read_text(encoding="utf-8")
        return number, message
