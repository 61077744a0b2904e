"""Naming records, and keeping them in a folder."""

import logging
import os
import re
from pathlib import Path

from perfkit.atomic import write_atomically
from perfkit.errors import PerfkitError
from perfkit.record.run import Record
from perfkit.record.versions import to_json

_log = logging.getLogger(__name__)


def run_name(workload: str, settings: list[str], started: str, tail: str = "") -> str:
    """A name that sorts by case and time. The tail, random by default, keeps two boards' runs apart."""
    stamp = re.sub(r"\D", "", started)[:14]
    words = [workload[:60], *settings, stamp[:8], stamp[8:], tail or os.urandom(3).hex()]
    return re.sub(r"[^A-Za-z0-9_.]+", "-", "-".join(words)).strip("-.")


def prepare_folder(folder: Path) -> None:
    """Find out now, not after an hour of measuring, that the results cannot be kept."""
    trial = folder / f".perfkit-{os.urandom(4).hex()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(trial, " " * 4096)
        trial.unlink()
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise PerfkitError(
            f"Cannot write to the output folder {folder}: {cause}. Choose another with --out."
        ) from None


def file_stem(record: Record) -> str:
    """A record may come from a stranger's attachment, so its name is not trusted as a path."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", record.run).strip("-.")[:150] or "run"


def save_record(record: Record, folder: Path) -> Path:
    """A run's name is unique, so a file that is there already is this record, and is left alone."""
    path = folder / f"{file_stem(record)}.json"
    if not path.exists():
        write_atomically(path, to_json(record) + "\n")
    return path


def point_latest(path: Path) -> None:
    latest = path.with_name("latest" + path.suffix)
    link = path.with_name(f".latest.{os.urandom(4).hex()}")
    try:
        link.symlink_to(path.name)
        os.replace(link, latest)
    except OSError:
        # FAT, as on an SD card, has no links. The record itself is safe whatever happens here.
        try:
            write_atomically(latest, path.read_text(encoding="utf-8"))
        except OSError as error:
            _log.warning(
                "%s still shows an earlier run, as it cannot be written: %s.", latest, error.strerror
            )
