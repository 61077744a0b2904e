"""Finding records in JSON, JSON Lines, HTML reports and folders."""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.record.run import Record
from perfkit.record.versions import FORMAT, damaged, from_data

EMBED_ID = "perfkit-records"
OVERVIEW = "index.html"
RECORD_SUFFIXES = (".json", ".jsonl", ".html", ".htm")

_log = logging.getLogger(__name__)
_EMBEDDED = re.compile(rf'<script[^<>]{{0,80}}id="{EMBED_ID}"[^<>]{{0,80}}>([^<]*)')
_SUMMARIES = (OVERVIEW, "latest.json", "latest.html")  # they repeat what the other files hold
_PACKED = "gzip+base64:"
_MAX_UNPACKED_BYTES = 1 << 29


def holds_records(text: str) -> bool:
    """Tell perfkit's own files, even damaged ones, from perf's output and other people's JSON."""
    start = text[:200].lstrip()
    if start.startswith("<"):
        return 'name="generator" content="perfkit' in text[:2000] or EMBED_ID in text
    return start.startswith(("{", "[")) and f'"{FORMAT}"' in text


def records_in(text: str, source: str) -> list[Record]:
    if text[:200].lstrip().startswith("<"):
        embedded = _EMBEDDED.search(text)
        if embedded is None:
            raise damaged(source, "the report is cut short, or holds no record")
        text = _unpack(embedded[1], source)
    records = []
    decoder, blank = json.JSONDecoder(), re.compile(r"\s*")
    position = len(text) - len(text.lstrip())
    while position < len(text):
        try:
            data, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise damaged(source, f"its JSON is cut short or broken: {error}") from None
        records += [from_data(item, source) for item in (data if isinstance(data, list) else [data])]
        position = blank.match(text, position).end()  # type: ignore[union-attr]
    return records


def saved_records(out: Path) -> Iterator[tuple[Record, Path]]:
    """Those that runs wrote into this very folder."""
    for path in sorted(out.glob("*.json")):
        try:
            text = "" if path.stem == "latest" else path.read_text(encoding="utf-8", errors="replace")
            records = records_in(text, str(path)) if holds_records(text) else []
        except (OSError, PerfkitError) as error:
            _log.warning("A file is left out, and its case will be measured again: %s", error)
            continue
        yield from ((record, path) for record in records)


def record_files(folder: Path) -> list[Path]:
    """The files below `folder` that may hold records, less reports whose JSON twin is there."""
    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SUMMARIES:
            continue
        if path.is_dir():
            found += [] if path.is_symlink() else record_files(path)
        elif path.suffix == ".json" or (
            path.suffix in RECORD_SUFFIXES and not path.with_suffix(".json").exists()
        ):
            found.append(path)
    return found or [folder / name for name in _SUMMARIES if (folder / name).exists()][:1]


def embed(json_text: str, *, packed: bool) -> str:
    """The text of a report's script element. No `<` is left in it, so nothing can close it."""
    if not packed:
        return json_text.replace("<", "\\u003c")
    import base64
    import gzip

    return json.dumps(_PACKED + base64.b64encode(gzip.compress(json_text.encode(), 6, mtime=0)).decode())


def _unpack(text: str, source: str) -> str:
    if not text.startswith('"' + _PACKED):
        return text
    import base64
    import zlib

    try:
        packed = base64.b64decode(text.strip('"').removeprefix(_PACKED))
        return zlib.decompressobj(wbits=31).decompress(packed, _MAX_UNPACKED_BYTES).decode()
    except (ValueError, zlib.error):
        raise damaged(source, "its packed records are cut short") from None


def read_record(path: Path) -> Record:
    """Of a file that perfkit has just written."""
    return records_in(path.read_text(encoding="utf-8"), str(path))[0]
