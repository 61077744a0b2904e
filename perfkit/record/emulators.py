"""Telling an emulator from hardware, by what a record says of its machine."""

from perfkit.record.machine import Machine

EMULATED_PREFIX = "qemu:"  # of a --host that is one of perfkit's own machines, and of its name in records
_ARM_VIRTUAL_BOARD = "linux,dummy-virt"
# A hypervisor on real Arm cores gives the same board, but calls its CPUs only `arm,arm-v8`.
_ARM_MODELLED_CPUS = ("arm,cortex-", "arm,neoverse-", "arm,a64fx")


def is_emulator(machine: Machine) -> bool:
    if machine.core and machine.core.emulated:
        return True
    names = machine.compatible
    return _ARM_VIRTUAL_BOARD in names and any(name.startswith(_ARM_MODELLED_CPUS) for name in names)
