"""A process and all that descend from it."""

import os

from perfkit.measure.process.hold import parent_of


def family_of(pid: int) -> list[int]:
    parents = {int(name): parent_of(int(name)) for name in os.listdir("/proc") if name.isdigit()}
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member and child not in family]
    return family
