"""Seeing one plan through on one board, over as many ssh sessions as that takes."""

import contextlib
import os
import threading
import time
from collections.abc import Sequence

from perfkit.errors import PerfkitError
from perfkit.measure.execute import Outcome
from perfkit.measure.progress import Observer
from perfkit.remote.dialogue import Dialogue
from perfkit.remote.finder import wanted_python
from perfkit.remote.names import Names
from perfkit.remote.shipment import Shipment
from perfkit.remote.ssh import Link, ssh_command

_RECONNECT_S = 45.0
_RETRY_S = 2.0


class Board:
    def __init__(
        self, host: str, shipment: Shipment, names: Names, observer: Observer, *, stop: bool
    ) -> None:
        self.host = host
        self.dialogue = Dialogue(host, shipment, names, observer, stop=stop)
        self._python = wanted_python(shipment.plan)
        self._names = names
        self._observer = observer
        self._leaving = threading.Event()
        self._link: Link | None = None
        self._reached = False

    def run(self, ssh_options: Sequence[str]) -> Outcome:
        """Problems are returned, not raised, as other boards may be doing well."""
        try:
            return self._persist(ssh_command(self.host, ssh_options))
        except PerfkitError as error:
            return self.dialogue.failed(str(error))
        except OSError as error:
            return self.dialogue.failed(
                f"Cannot use {error.filename or 'the output folder'} on this machine: {error.strerror}. "
                "The board keeps what it measured, and the same command collects it."
            )
        finally:
            self._names.tell(self.host)

    def leave(self) -> None:
        """Stop following, from another thread. The run goes on."""
        self._leaving.set()
        if link := self._link:
            link.cut()

    def _persist(self, command: Sequence[str]) -> Outcome:
        dialogue, deadline = self.dialogue, None
        while True:
            followed, cause = self._session(command)
            if dialogue.verdict or self._leaving.wait(0.2):  # Ctrl-C reaches ssh before it reaches us
                return dialogue.verdict or dialogue.interrupted()
            if not self._reached:
                return dialogue.failed(cause)
            if followed and dialogue.running:
                self._observer.notice("Lost touch with the run. Reconnecting.")
            if followed or deadline is None:
                deadline = time.monotonic() + _patience_s()
            elif time.monotonic() >= deadline:
                return dialogue.without_link(cause)
            elif self._leaving.wait(_RETRY_S):
                return dialogue.interrupted()

    def _session(self, command: Sequence[str]) -> tuple[bool, str]:
        """Whether it got as far as following the run, and what ended it."""
        link = self._link = Link(command)
        followed = False
        try:
            with contextlib.suppress(EOFError):
                link.start_agent(self._python)
                self.dialogue.open(link.wire)
                while not self._leaving.is_set():
                    message = link.wire.receive()
                    self._reached = True
                    followed = followed or message["kind"] == "running"
                    self.dialogue.hear(message, link.wire)
        finally:
            cause = link.close()
        return followed, cause


def _patience_s() -> float:
    try:
        return float(os.environ.get("PERFKIT_RECONNECT_S", _RECONNECT_S))
    except ValueError:
        return _RECONNECT_S
