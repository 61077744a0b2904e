"""What perfkit keeps on a board: a folder for each job, and the users' files by their hash."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

from perfkit.atomic import write_atomically
from perfkit.remote.wire import Wire

KEPT = ".kept.json"  # the stub of a record that the laptop holds, by which a sweep knows a finished case
_UNUSED_S = 14 * 24 * 3600


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.out = folder / "out"
        self.log = folder / "log"

    def read(self, name: str) -> Any:
        """None for a file that is absent, or that a loss of power cut short."""
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, name: str, data: Any) -> None:
        write_atomically(self.folder / name, json.dumps(data))

    def records(self) -> list[Path]:
        paths = sorted(self.out.glob("*.json"))
        return [path for path in paths if path.stem != "latest" and not path.name.endswith(KEPT)]

    def forget(self, *, keep_journals: bool) -> None:
        (self.folder / "started").unlink(missing_ok=True)
        (self.folder / "result").unlink(missing_ok=True)
        if keep_journals and (self.out / ".journal").exists():
            for path in self.out.glob("*.json"):
                path.unlink()
            shutil.rmtree(self.folder / "files", ignore_errors=True)
        else:
            shutil.rmtree(self.folder, ignore_errors=True)


class Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, digest: str) -> bool:
        return (self._folder / digest).exists()

    def receive(self, digest: str, size_bytes: int, wire: Wire) -> bool:
        """False when what came does not have that digest."""
        self._folder.mkdir(exist_ok=True)
        partial = self._folder / f"{digest}.{os.getpid()}.partial"
        try:
            with open(partial, "wb") as file:
                wire.read_into(file, size_bytes)
                file.flush()
                os.fsync(file.fileno())  # or writing it back would compete with the measuring
            if digest_of(partial) != digest:
                return False
            partial.chmod(0o444)  # jobs share it through links
            partial.replace(self._folder / digest)
            return True
        finally:
            partial.unlink(missing_ok=True)

    def place(self, digest: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.utime(self._folder / digest)
        try:
            os.link(self._folder / digest, path)
        except OSError:
            shutil.copyfile(self._folder / digest, path)


def digest_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def prune(cache: Path, bundle_folder: Path) -> None:
    """Removes the bundles and files that have not been used for a fortnight, and that no job names."""
    os.utime(bundle_folder)
    in_use = {(Job(folder).read("started") or {}).get("core") for folder in cache.glob("jobs/*")}
    for path in (*cache.glob("cores/*"), *cache.glob("files/*")):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNUSED_S and path.name not in in_use:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
