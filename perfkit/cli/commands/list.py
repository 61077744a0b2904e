"""`perfkit list`."""

from perfkit.cli.options import takes
from perfkit.measure.progress import Observer
from perfkit.settings.commands import ListSettings
from perfkit.tasks.result import Result


@takes(ListSettings)
def command(settings: ListSettings, observer: Observer) -> Result:
    """Show the models, and whether each can run here.

    Example: perfkit list

    Example: perfkit list --operators BERT_pytorch -t train
    """
    from perfkit.tasks.listing import list_workloads

    return list_workloads(settings, observer)
