"""Picking the notes on a core, and working out from them what each event counts."""

import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.record.codec import Mismatch, decode
from perfkit.record.events import MISS_PAIRS, split_name
from perfkit.record.machine import Core, Machine, Meaning

# The SBI PMU extension's numbers for the generic events, as the device tree's mapping uses them.
_SBI_EVENTS = {
    0x3: "cache-references",
    0x4: "cache-misses",
    0x5: "branches",
    0x6: "branch-misses",
    0x8: "stalled-cycles-frontend",
    0x9: "stalled-cycles-backend",
    **{
        0x10000 | cache << 3 | access: f"{cache_name}-{access_name}"
        for cache, cache_name in enumerate(("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB"))
        for access, access_name in enumerate(("loads", "load-misses", "stores", "store-misses"))
    },
}


@dataclass(frozen=True)
class _Selector:
    counts: str
    fits: tuple[str, ...] = ()
    of: str = ""


@dataclass(frozen=True)
class _Match:
    mvendorid: str = ""
    marchid: str = ""
    compatible: tuple[str, ...] = ()

    def holds_for(self, machine: Machine) -> bool:
        ids = {"mvendorid": self.mvendorid, "marchid": self.marchid}
        compatible = " ".join(machine.compatible)
        return all(machine.core_ids.get(key) == value for key, value in ids.items() if value) and (
            not self.compatible or any(name in compatible for name in self.compatible)
        )


@dataclass(frozen=True)
class _Entry:
    name: str
    any_of: tuple[_Match, ...]
    emulated: bool = False
    counters: str = ""
    vector: str = ""
    filters_privilege: bool = True
    selectors: str = ""
    stock: dict[str, str] = field(default_factory=dict)
    unknown: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()
    sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _File:
    selectors: dict[str, dict[str, _Selector]] = field(default_factory=dict)
    core: tuple[_Entry, ...] = ()


class CoreNotes:
    def __init__(self, machine: Machine) -> None:
        files = [_read(path) for path in _paths(machine)]
        entries = (entry for file in files for entry in file.core)
        self._entry = next((e for e in entries if any(m.holds_for(machine) for m in e.any_of)), None)
        tables = {name: table for file in reversed(files) for name, table in file.selectors.items()}
        self._selectors = tables.get(self._entry.selectors, {}) if self._entry else {}
        self._from_tree = _mapping(machine.pmu_node or {})
        self.sets = self._entry.sets if self._entry else {}

    def describe(self, events: Iterable[str]) -> Core | None:
        entry = self._entry
        if entry is None:
            return None
        mapping = self._from_tree or entry.stock
        meanings = {}
        for name in {split_name(event).base for event in events}:
            if meaning := self._meaning(entry, name, mapping):
                meanings[name] = meaning
        not_ratios = [
            miss
            for miss, (attempts, _) in MISS_PAIRS.items()
            if miss in meanings and self._attempts_of(mapping.get(miss, "")) != mapping.get(attempts)
        ]
        return Core(
            name=entry.name,
            basis="device tree" if self._from_tree else "stock firmware" if entry.stock else "",
            emulated=entry.emulated,
            counters=entry.counters,
            vector=entry.vector,
            filters_privilege=entry.filters_privilege,
            meanings=dict(sorted(meanings.items())),
            not_ratios=tuple(not_ratios),
            notes=entry.notes,
        )

    def _attempts_of(self, selector: str) -> str:
        return self._selectors[selector].of if selector in self._selectors else ""

    def _meaning(self, entry: _Entry, event: str, mapping: dict[str, str]) -> Meaning | None:
        raw = event not in mapping
        code = mapping.get(event, "0x" + event[1:] if event.startswith("r") else "")
        if selector := self._selectors.get(code):
            doubts = {"all", code, "raw" if raw else "" if self._from_tree else "stock"}
            misleading = not raw and event not in selector.fits
            return Meaning(selector.counts, misleading, confirmed=not doubts & set(entry.unconfirmed))
        if not raw:
            return Meaning(f"selector {code}, which the notes lack", confirmed=False)
        return Meaning("not known on this board", True, False) if event in entry.unknown else None


def _mapping(node: dict[str, str]) -> dict[str, str]:
    """Each entry is three big-endian cells: the event, and the two halves of its selector."""
    cells = node.get("riscv,event-to-mhpmevent", "")
    entries = [cells[start : start + 24] for start in range(0, len(cells) - 23, 24)]
    pairs = ((int(entry[:8], 16), int(entry[8:], 16)) for entry in entries)
    return {_SBI_EVENTS[event]: hex(selector) for event, selector in pairs if event in _SBI_EVENTS}


def _paths(machine: Machine) -> list[Path]:
    own = [Path(path)] if (path := os.environ.get("PERFKIT_CORES")) else []
    is_riscv = machine.arch.startswith("riscv") or machine.isa.startswith("rv")
    return [*own, *([Path(__file__).with_name("cores.toml")] if is_riscv else [])]


def _read(path: Path) -> _File:
    try:
        return decode(_File, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError, Mismatch) as error:
        raise PerfkitError(f"The notes on cores in {path} cannot be read: {error}. Mend the file.") from None
