"""The parts of one stream that may hold figures, kept at as little cost to the command as can be."""

from collections import deque

from perfkit.measure.reported import FIGURE_MARKS

_MOST_RECENT_BYTES = 8 << 20
_MOST_EARLIER_BYTES = 2 << 20  # of lines, and as much again of tables
_SMALL_CHUNK_BYTES = 1 << 15
_LONGEST_LINE = 8192
_MOST_SIFTED_LINES = 100  # of one chunk: picking out more would keep the command waiting
# Each mark follows one of its bytes, such as a capital: a single byte is far quicker to look for.
_LINE_MARKS = [(max(mark, key=str.isupper).encode(), mark.encode()) for mark in FIGURE_MARKS]
_TABLE_MARKS = [(b"|", b" t/s |"), (b"|", "±".encode()), (b"_", b"avg_ts")]  # llama-bench's


class Excerpt:
    """The end is kept whole. Only what no longer fits there is sifted while the command runs."""

    def __init__(self) -> None:
        self._recent: deque[bytes] = deque()
        self._recent_bytes = 0
        self._earlier: list[bytes] = []
        self._line_bytes = self._table_bytes = 0
        self._partial_line = b""
        self._in_table = False
        self.is_incomplete = False

    def add(self, data: bytes) -> None:
        self._recent_bytes += len(data)
        if self._recent and len(self._recent[-1]) + len(data) < _SMALL_CHUNK_BYTES:
            data = self._recent.pop() + data
        self._recent.append(data)
        while self._recent_bytes > _MOST_RECENT_BYTES:
            self._recent_bytes -= len(self._recent[0])
            self._sift(self._recent.popleft())

    def text(self) -> str:
        return b"".join([*self._earlier, self._partial_line, *self._recent]).decode(errors="replace")

    def _sift(self, chunk: bytes) -> None:
        data = self._partial_line + chunk
        whole = max(data.rfind(b"\n") + 1, len(data) - _LONGEST_LINE)
        self._partial_line = data[whole:]
        # A table's rows need their heading, and may go on into the next chunk.
        continues, self._in_table = (
            self._in_table,
            any(b in data and mark in data for b, mark in _TABLE_MARKS),
        )
        if (continues or self._in_table) and self._table_bytes < _MOST_EARLIER_BYTES:
            self._earlier.append(data[:whole])
            self._table_bytes += whole
        elif self._line_bytes < _MOST_EARLIER_BYTES:
            self._keep_lines(data, whole)
        else:
            self.is_incomplete = True

    def _keep_lines(self, data: bytes, whole: int) -> None:
        spans = set()
        for letter, mark in _LINE_MARKS:
            end = 0
            while letter in data and 0 <= (at := data.find(mark, end)) < whole:
                end = data.find(b"\n", at) + 1 or len(data)
                spans.add((data.rfind(b"\n", 0, at) + 1, end))
                if len(spans) > _MOST_SIFTED_LINES:
                    self._keep(data[:whole])
                    return
        for start, end in sorted(spans):
            self._keep(data[start:end])

    def _keep(self, lines: bytes) -> None:
        self._earlier.append(lines.removesuffix(b"\n") + b"\n")
        self._line_bytes += len(lines)
