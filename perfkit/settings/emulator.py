"""The settings of `perfkit emulator`."""

from perfkit.settings.kinds import Count, Group, Path, Text
from perfkit.settings.table import ELSEWHERE, OUTPUT, Settings

_BUILDING, _BOOTING = map(Group, ("Building", "Starting, and the shell"))


# fmt: off
class EmulatorSettings(Settings):
    GROUPS, WITHOUT = (_BUILDING, _BOOTING, ELSEWHERE, OUTPUT), ("out", "host", "ssh_config", "detach", "stop")

    mirror = Text(_BUILDING, "--mirror", "URL", "A mirror of Debian (or PERFKIT_DEBIAN_MIRROR). Default: apt's own.")
    keyring = Path(_BUILDING, "--keyring", "FILE", "Debian's archive keys (or PERFKIT_DEBIAN_KEYRING). Default: debian-archive-keyring's.")

    memory = Count(_BOOTING, "--memory", "GIB", "The machine's memory (default 4).", least=1)
    share = Path(_BOOTING, "--share", "DIR", "A folder that the machine may read and write, as /host.")
# fmt: on
