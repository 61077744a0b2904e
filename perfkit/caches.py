"""Where perfkit keeps what it can make again."""

import os
from pathlib import Path


def user_cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.path.abspath(os.environ.get("PERFKIT_CACHE") or os.path.join(caches, "perfkit")))
