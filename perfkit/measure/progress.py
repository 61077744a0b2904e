"""What the supervisor tells whoever is watching. It prints nothing itself."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Progress:
    title: str
    phase: str
    done: int  # processes of the plan that have finished
    total: int
    elapsed_s: float = 0  # since the plan began
    left_s: float | None = None  # None until there is something to go by


class Observer:
    """Hears everything and does nothing. Subclasses show it, or pass it on."""

    def progress(self, progress: Progress) -> None:
        """At each new phase, and about once a second."""

    def output(self, text: str) -> None:
        """What the workload printed."""

    def notice(self, message: str) -> None:
        """Something that the user should know now."""

    def saved(self, path: Path) -> None:
        """A record was written."""
