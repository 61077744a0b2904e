"""Keeping the lines of one stream that may hold a figure, at as little cost to the command as can be."""

from collections import deque

from perfkit.measure.reported import MOST_REPORTED, reported_in
from perfkit.record.run import Reported

# Every line with a figure has one of these, after its rarest byte, which is far quicker to look for.
_MARKS = (
    (b"W", b"Wall Time"),
    (b"G", b"GPU Time"),
    (b"T", b"Time to first batch"),
    (b"M", b"Peak Memory"),
    (b"O", b"PyTorchObserver "),
)
_MOST_UNSEARCHED_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 16
_LONGEST_LINE = 4096


class FigureLines:
    """Only what no longer fits is searched while the command runs."""

    def __init__(self) -> None:
        self._unsearched: deque[bytes] = deque()
        self._unsearched_bytes = 0
        self._partial_line = b""
        self._found: list[Reported] = []

    def add(self, data: bytes) -> None:
        self._unsearched_bytes += len(data)
        if self._unsearched and len(self._unsearched[-1]) + len(data) < _CHUNK_BYTES // 8:
            data = self._unsearched.pop() + data
        self._unsearched.append(data)
        while self._unsearched_bytes > _MOST_UNSEARCHED_BYTES:
            self._search_oldest()

    def figures(self) -> list[Reported]:
        """Once the stream has ended."""
        self.add(b"\n")
        while self._unsearched:
            self._search_oldest()
        return self._found

    def _search_oldest(self) -> None:
        chunk = self._unsearched.popleft()
        self._unsearched_bytes -= len(chunk)
        if len(self._found) >= MOST_REPORTED:
            return
        data = self._partial_line + chunk
        whole = data.rfind(b"\n") + 1
        self._partial_line = data[whole:][-_LONGEST_LINE:]
        ends = set()
        for rare, mark in _MARKS:
            end = 0
            while rare in data and (at := data.find(mark, end, whole)) >= 0:
                ends.add(end := data.index(b"\n", at))
        for end in sorted(ends):
            line = data[data.rfind(b"\n", 0, end) + 1 : end][-_LONGEST_LINE:]
            if figure := reported_in(line.decode(errors="replace")):
                self._found.append(figure)
