"""Messages between a laptop and a board: lines of JSON, some followed by a file's bytes."""

import json
from typing import IO, Any

# A login script may print anything, so a line counts only if it starts with this.
MARK = b"@perfkit "
BLOCK_BYTES = 1 << 18

Message = dict[str, Any]


class Wire:
    """Raises EOFError once the other side has gone."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, kind: str, **fields: Any) -> None:
        self.write(frame({"kind": kind, **fields}))

    def receive(self) -> Message:
        while (line := self._incoming.readline()).endswith(b"\n"):
            if line.startswith(MARK):
                message: Message = json.loads(line[len(MARK) :])
                return message
        raise EOFError

    def write(self, data: bytes) -> None:
        try:
            self._outgoing.write(data)
            self._outgoing.flush()
        except ConnectionError:
            raise EOFError from None

    def write_from(self, file: IO[bytes], size_bytes: int) -> None:
        while size_bytes:
            size = min(size_bytes, BLOCK_BYTES)
            self.write(file.read(size).ljust(size, b"\0"))  # a file that shrank fails its digest
            size_bytes -= size

    def read_into(self, file: IO[bytes], size_bytes: int) -> None:
        while size_bytes:
            if not (block := self._incoming.read(min(size_bytes, BLOCK_BYTES))):
                raise EOFError
            file.write(block)
            size_bytes -= len(block)


def frame(message: Message) -> bytes:
    return b"\n" + MARK + json.dumps(message).encode() + b"\n"
