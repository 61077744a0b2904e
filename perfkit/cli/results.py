"""Running a task with a progress display, and printing its result."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from perfkit.cli.console import say, show, write
from perfkit.settings.table import Settings
from perfkit.tasks.result import ReadyToDetach, Result, Status

if TYPE_CHECKING:
    from perfkit.measure.progress import Observer


def run_task(task: Callable[["Observer"], Result], settings: Settings, arguments: Sequence[str]) -> Status:
    from perfkit.cli.progress import Display
    from perfkit.render.formats import TERMINAL, format_named

    format_name = format_named(settings.format)  # a typo must not wait for the end of the run
    display = Display()
    try:
        result = task(display)
    except ReadyToDetach as ready:
        from perfkit.cli.detach import detach

        result = Result(text=detach(ready.out, arguments) + "\n")
    finally:
        display.close()
    if result.document:
        show(result.document, format_name)
    if result.text:
        spoils_data = result.document and format_name not in (TERMINAL, "markdown")
        write(sys.stderr if spoils_data else sys.stdout, result.text)
    if lines := [*result.warnings, *result.notes]:
        say("\n".join(["", *lines] if result.document else lines))
    return result.status
