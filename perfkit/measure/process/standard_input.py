"""Giving every process of a repeated command the same standard input."""

import contextlib
import os
import select
import stat
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

from perfkit.measure.process.output import widen_pipe
from perfkit.measure.stop import start_thread

_MOST_KEPT_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 16


class StandardInput:
    """A file is rewound. A pipe is copied as it is read, so an endless or idle one holds nothing up."""

    def __init__(self, *, repeated: bool) -> None:
        self._offset: int | None = None
        self._is_stream = False
        self._copy: IO[bytes] | None = None
        self._kept_bytes = 0
        self._incomplete = False
        with contextlib.suppress(OSError):  # it is closed
            mode = os.fstat(0).st_mode if repeated else 0
            self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
            if stat.S_ISREG(mode) or stat.S_ISBLK(mode):
                self._offset = os.lseek(0, 0, os.SEEK_CUR)

    @contextlib.contextmanager
    def for_process(self, cleanup: contextlib.ExitStack, warn: Callable[[str], None]) -> Iterator[int | None]:
        """Yields the descriptor to start it with, or None for our own. It is fed until `cleanup` ends."""
        if self._offset is not None:
            os.lseek(0, self._offset, os.SEEK_SET)
        if not self._is_stream:
            yield None
            return
        if self._incomplete:
            warn(
                f"Only the first {self._kept_bytes >> 20} MiB of standard input could be kept, so the "
                "processes did not all get the same input. Give it as a file, with `< FILE`."
            )
        theirs, ours = os.pipe()
        over, say_over = os.pipe()
        widen_pipe(ours)
        os.set_blocking(ours, False)
        feeder = start_thread(lambda: self._feed(ours, over))
        cleanup.callback(os.close, over)
        cleanup.callback(feeder.join)
        cleanup.callback(os.close, say_over)
        try:
            yield theirs
        finally:
            os.close(theirs)

    def close(self) -> None:
        if self._copy:
            self._copy.close()

    def _feed(self, pipe: int, over: int) -> None:
        with contextlib.suppress(BrokenPipeError), open(pipe, "wb", buffering=0) as file:
            for chunk in self._chunks(over):
                while chunk:
                    if not _is_ready(pipe, select.POLLOUT, over):
                        return
                    chunk = chunk[file.write(chunk) or 0 :]

    def _chunks(self, over: int) -> Iterator[bytes]:
        if self._copy:
            for offset in range(0, self._kept_bytes, _CHUNK_BYTES):
                yield os.pread(self._copy.fileno(), min(_CHUNK_BYTES, self._kept_bytes - offset), offset)
        while _is_ready(0, select.POLLIN, over) and (chunk := os.read(0, _CHUNK_BYTES)):
            self._incomplete = self._incomplete or not self._keep(chunk)
            yield chunk

    def _keep(self, chunk: bytes) -> bool:
        if self._kept_bytes + len(chunk) > _MOST_KEPT_BYTES:
            return False
        try:
            self._copy = self._copy or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            written = self._copy.write(chunk)
        except OSError:
            return False
        self._kept_bytes += written
        return written == len(chunk)


def _is_ready(fd: int, event: int, over: int) -> bool:
    poll = select.poll()
    poll.register(fd, event)
    poll.register(over, select.POLLIN)
    return over not in dict(poll.poll())
