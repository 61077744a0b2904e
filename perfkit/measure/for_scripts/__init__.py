"""What `import perfkit` gives a user's script on a board, where perfkit is not installed."""

import os
import sys
from collections.abc import Mapping


def with_perfkit(env: Mapping[str, str]) -> Mapping[str, str]:
    """Changes nothing unless this is the bundle, whose `perfkit` has no API."""
    if hasattr(sys.modules["perfkit"], "__version__"):
        return env
    paths = (env.get("PYTHONPATH"), os.path.dirname(os.path.abspath(__file__)))
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
