"""The first Python that runs on a board. It is sent as text, so it cannot import perfkit until it has it."""

import json
import os
import sys
from typing import Any


def unpack(zipped: bytes, core: str) -> None:
    """Whole or not at all. The worker is started by its path, so the core cannot stay zipped."""
    import io
    import shutil
    import zipfile

    partial = f"{core}.{os.urandom(4).hex()}.partial"
    try:
        with zipfile.ZipFile(io.BytesIO(zipped)) as archive:
            for name in archive.namelist():
                with open(archive.extract(name, partial), "rb") as file:
                    os.fsync(file.fileno())  # boards lose power, and an empty module would be cached for good
        os.rename(partial, core)
    except OSError:
        if not os.path.isdir(core):  # else another run got there first
            raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def compile_worker(core: str) -> None:
    """Or the first run would count compiling our own modules in its `startup` and `import`."""
    import compileall

    compileall.compile_dir(os.path.join(core, "perfkit", "worker"), quiet=2)


def _say(**message: Any) -> None:
    sys.stdout.buffer.write(b"\n@perfkit " + json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _main() -> None:
    digest, size_bytes = sys.stdin.buffer.readline().decode().split()
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = os.path.abspath(os.environ.get("PERFKIT_CACHE") or os.path.join(caches, "perfkit"))
    core = os.path.join(cache, "cores", digest)
    cached = os.path.isdir(core)
    _say(kind="core", cached=cached)
    if not cached:
        zipped = sys.stdin.buffer.read(int(size_bytes))
        if len(zipped) < int(size_bytes):
            return
        try:
            os.makedirs(cache, mode=0o700, exist_ok=True)
            unpack(zipped, core)
        except OSError as error:
            _say(kind="unwritable", folder=cache, cause=error.strerror)
            return
        compile_worker(core)
    sys.path.insert(0, core)
    from perfkit.remote.agent import serve

    serve(cache, core)


if __name__ == "__main__":
    _main()
