"""Making records of runs whose supervisor was killed."""

import logging
from pathlib import Path

from perfkit.measure.journal import is_alive, journals_in
from perfkit.measure.replay import replay
from perfkit.record.run import Record
from perfkit.record.storage import point_latest, save_record

_log = logging.getLogger(__name__)


def recover(out: Path) -> list[Record]:
    """A sweep's journals stay as they are, so that it can resume. The others become files in `out`."""
    records = []
    for journal in journals_in(out):
        if is_alive(journal.header.owner) or not journal.processes:
            continue
        record = replay(journal)
        records.append(record)
        if not journal.header.resumable:
            try:
                path = save_record(record, out)
                if not _has_newer(out / "latest.json", journal.folder / "header"):
                    point_latest(path)
                journal.remove()
            except OSError as error:
                _log.warning(
                    "The recovered run %s cannot be saved in %s: %s.", record.run, out, error.strerror
                )
    return records


def _has_newer(latest: Path, header: Path) -> bool:
    return latest.exists() and latest.stat().st_mtime > header.stat().st_mtime
