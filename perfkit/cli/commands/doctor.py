"""`perfkit doctor`."""

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import DoctorSettings
from perfkit.tasks.result import Result


@takes(DoctorSettings)
def command(settings: DoctorSettings, observer: Observer) -> Result:
    """Say what this machine can count, and whether its torch suits its CPU.

    It changes no setting, and works without perf or torch.

    Example: perfkit doctor --python ~/venv/bin/python
    """
    from perfkit.tasks.doctor import doctor

    return doctor(settings, observer)
