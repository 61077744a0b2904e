"""`perfkit ops`."""

from perfkit.cli.operator_flags import respell
from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.ops import OpsSettings
from perfkit.tasks.result import Result

__all__ = ["command", "respell"]


@takes(OpsSettings)
def command(settings: OpsSettings, observer: Observer) -> Result:
    """Benchmark single operators, or check their results.

    Each test gives time per call, FLOP/s or bytes/s, and counters. The tests share one worker; one that
    crashes it is recorded, and the rest go on. -t, --bs and the model's options apply to --from.

    Example: perfkit ops --tag_filter short --operator conv

    Example: perfkit ops --from BERT_pytorch
    """
    from perfkit.tasks.ops.task import ops

    return ops(settings, observer)
