"""What is refused before parsing."""

import gzip
import io

import pytest

from perfkit._vendor.perf_stat_parser import MAX_BYTES, ParseError, read, read_text, source


class Endless(io.RawIOBase):
    def __init__(self, byte):
        self.byte, self.given = byte, 0

    def read(self, size):
        self.given += size
        return self.byte * size


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"PERFILE2h\0\0\0", "perf.data"), (b"\x7fELF\2\1\0\0\3", "binary"), (gzip.compress(b"1"), "Unpack")],
    ids=["perf.data", "elf", "gzip"],  # gzip's bytes hold the time, so they make no stable name
)
def test_binary_is_refused_by_name(data, cause):
    with pytest.raises(ParseError, match=cause):
        read(io.BytesIO(data))


def test_binary_is_refused_from_its_start():
    stream = Endless(b"\0")
    with pytest.raises(ParseError, match="binary"):
        read(stream)
    assert stream.given <= 8192


def test_an_oversize_file_is_refused(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.write(b"text\n" * 2000)
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ParseError, match="512 MiB"):
        read(tmp_path / "big")


def test_an_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2**21)
    with pytest.raises(ParseError, match="too large"):
        read(Endless(b"x"))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(ParseError, match=r"absent\.txt: No such file"):
        read(tmp_path / "absent.txt")
    with pytest.raises(ParseError, match="is a folder"):
        read(str(tmp_path))


def test_stray_bytes_do_not_stop_reading():
    assert read_text(io.BytesIO(b"caf\xe9\n")) == "café\n"
    assert read(io.BytesIO("  1\u00a0234\u00a0567      cycles\n".encode("latin-1"))).rows[0].value == 1234567
