"""Each file in cases/ gives the values recorded beside it, however it was saved."""

import io
import json
import re
from pathlib import Path

import pytest

from perfkit._vendor.perf_stat_parser import NoCounts, ParseError, parse, read

CASES = sorted((Path(__file__).parent / "cases").glob("*.txt"))
SOUND = [path for path in CASES if not path.name.startswith("error-")]


def expectation(path):
    return json.loads(path.with_suffix(".expected.json").read_text())


def printed(rows):
    return [{k: v for k, v in row._asdict().items() if v is not None or k == "value"} for row in rows]


def each_line(change):
    return lambda text: "\n".join(line and change(line) for line in text.split("\n")).encode()


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "prompt": lambda text: f"me@board:~$ sudo perf stat -e cycles,cs ./run 5\n{text}".encode(),
    "description": lambda text: f"# perfkit cmd Performance counter stats for 'x':\n{text}".encode(),
    "chatter": lambda text: f"  100 cycles\n1,2,3\n3,train,loss,100,0.25\n7 files written\n{text}".encode(),
    "power cut": lambda text: text.encode() + b"\0" * 5000,
    "quoted twice": each_line(lambda line: f"> > {line}"),
    "indented": each_line(lambda line: f"    {line}"),
    "unindented": each_line(str.strip),
    "spaces collapsed": each_line(lambda line: re.sub(" +", " ", line)),
    "no-break spaces": each_line(lambda line: line.replace("  ", "\u00a0 ")),
    "coloured": each_line(lambda line: re.sub(r"\d+", "\x1b[1;31m\\g<0>\x1b[m", line)),
    "ci log": each_line(lambda line: "2025-01-02T03:04:05.1234567Z " + line.removeprefix(">")),
}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case_gives_its_recorded_values(path):
    expected = expectation(path)
    if "error" in expected:
        with pytest.raises(NoCounts, match=expected["error"]):
            read(path)
        return
    output = read(path)
    assert printed(output.rows) == expected["rows"]
    assert [run.elapsed_s for run in output.runs if run.elapsed_s] == expected.get("elapsed_s", [])
    assert bool(output.warnings) == expected.get("warning", False)


@pytest.mark.parametrize("way", SAVED_AS)
def test_the_way_of_saving_changes_no_row(way):
    for path in SOUND:
        data = SAVED_AS[way](path.read_bytes().decode())
        assert printed(read(io.BytesIO(data)).rows) == expectation(path)["rows"], path.name


@pytest.mark.parametrize("path", SOUND, ids=lambda path: path.stem)
def test_truncation_at_any_byte_gives_only_sound_rows(path):
    data, whole = path.read_bytes(), read(path)
    for size in range(len(data)):
        try:
            # Decoding is slow, and matters only where a cut can fall within a character.
            cut = parse(data[:size].decode()) if data.isascii() else read(io.BytesIO(data[:size]))
        except ParseError:
            continue
        if path.stem == "program-output-mixed-in" and b"Performance" not in data[:size]:
            pytest.fail(f"The program's output was read as counts at {size} bytes")
        assert list(cut.rows) == whole.rows[: len(cut.rows)], size
        for run, whole_run in zip(cut.runs, whole.runs, strict=False):
            assert run.elapsed_s in (None, whole_run.elapsed_s), size
        last = cut.rows[-1].run
        if whole.runs[last].elapsed_s and not cut.runs[last].elapsed_s:
            assert cut.warnings, size


def test_appended_runs_may_differ_in_form_and_locale():
    paths = [path for path in SOUND if "truncated" not in path.name]
    parts = [read(path) for path in paths]
    joined = parse("".join("$ perf stat ./run\n" + path.read_bytes().decode() for path in paths))
    assert [row[1:] for row in joined.rows] == [row[1:] for part in parts for row in part.rows]
    assert joined.runs == [run for part in parts for run in part.runs]
