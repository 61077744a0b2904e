"""The workload's own output: passed on, its end kept, and searched for figures."""

import codecs
import os
import re

from perfkit.measure.progress import Observer
from perfkit.measure.reported import MOST_REPORTED, reported_in
from perfkit.record.run import Reported

_TAIL_CHARACTERS = 3000
_LONGEST_LINE = 4096


class Output:
    """It goes through pipes, so that a dropped terminal cannot fail the workload's `print`."""

    def __init__(self, stdout: int, stderr: int, observer: Observer, *, search: bool) -> None:
        self.open_fds = [stdout, stderr]
        self.reported: list[Reported] = []
        self._stderr = stderr
        self._observer = observer
        self._search = search
        self._tail = ""
        self._decoders = {fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in self.open_fds}
        self._partial_lines = dict.fromkeys(self.open_fds, "")
        for fd in self.open_fds:
            os.set_blocking(fd, False)

    def read(self, fd: int) -> bool:
        """False when there was nothing to read."""
        try:
            data = os.read(fd, 65536)
        except BlockingIOError:
            return False
        if not data:
            self.open_fds.remove(fd)
        text = self._decoders[fd].decode(data, final=not data)
        if text:
            self._observer.output(text)
        if fd == self._stderr:
            self._tail = (self._tail + text)[-_TAIL_CHARACTERS:]
        if self._search:
            self._look_for_figures(fd, text if data else text + "\n")
        return bool(data)

    def drain(self) -> None:
        """Bounded, as a daemon that the command left may never stop writing."""
        for fd in list(self.open_fds):
            for _ in range(32):
                if not self.read(fd):
                    break

    def take_tail(self) -> str:
        tail, self._tail = self._tail, ""
        if len(tail) == _TAIL_CHARACTERS:
            tail = tail.partition("\n")[2] or tail  # a cut could leave half of a name that is to be scrubbed
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", tail).strip()

    def _look_for_figures(self, fd: int, text: str) -> None:
        *lines, rest = (self._partial_lines[fd] + text).split("\n")
        self._partial_lines[fd] = rest[-_LONGEST_LINE:]
        for line in lines:
            if len(self.reported) < MOST_REPORTED and (figure := reported_in(line[-_LONGEST_LINE:])):
                self.reported.append(figure)
