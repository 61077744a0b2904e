"""Keeping two boards' records apart when they describe themselves alike, as two containers on one do."""

import hashlib
import threading
from collections.abc import Sequence

_PATIENCE_S = 10  # a board that is down must not hold up the others


class HostLabels:
    """The first --host keeps its own name, so that the same command gives the same names."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self.may_clash = len(hosts) > 1
        self._hosts = list(hosts)
        self._names: dict[str, str] = {}
        self._told = threading.Condition()

    def tell(self, host: str, name: str = "") -> None:
        """With no name, it says that none will come."""
        with self._told:
            self._names[host] = name or self._names.get(host, "")
            self._told.notify_all()

    def label(self, host: str) -> str | None:
        """None for a board whose own name will do."""
        before = self._hosts[: self._hosts.index(host)]
        with self._told:
            self._told.wait_for(lambda: all(other in self._names for other in before), _PATIENCE_S)
            name = self._names.get(host)
            if not name or name not in map(self._names.get, before):
                return None
        return f"{name}-{hashlib.sha256(host.encode(errors='replace')).hexdigest()[:4]}"
