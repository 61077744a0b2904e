"""`perfkit ops`."""

import dataclasses

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.operator_flags import ACTIONS, CHOOSING, PYTORCH, TIMING, in_our_words, respell
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, Settings, takes
from perfkit.cli.paths import writable

__all__ = ["command", "respell"]

_METHOD = tuple(option for option in METHOD if option.name not in ("warmup", "min_time"))


@takes(CHOOSING, ACTIONS, TIMING, _METHOD, PYTORCH, CASE, MODEL, PROCESS, OUTPUT, ELSEWHERE)
def command(settings: Settings) -> None:
    """Benchmark single operators, or check their results.

    Each test gives time per call, FLOP/s or bytes/s, and counters. The tests share one worker; one that
    crashes it is recorded, and the rest go on. -t, --bs and the model's options apply to --from.

    Example: perfkit ops --tag_filter short --operator conv

    Example: perfkit ops --from BERT_pytorch
    """
    from perfkit.analysis.units import counted
    from perfkit.cli.console import say
    from perfkit.cli.operator_output import list_names, write_scripts
    from perfkit.cli.operator_source import MODEL_SETTINGS, choose
    from perfkit.cli.running import carry_out, conclude, out_folder
    from perfkit.errors import PerfkitError
    from perfkit.measure.operators.plan import operator_plan
    from perfkit.measure.operators.reference import save_reference, with_check
    from perfkit.record.extras import operator_check_of
    from perfkit.render.report import document_of

    settings = in_our_words(settings)
    chosen = choose(settings)
    if settings["list_ops"] or settings["list_tests"]:
        list_names(chosen.choices, settings)
        return
    # A model's calls carry their own strides, and its other settings mean nothing to them.
    unused = (*MODEL_SETTINGS, "channels_last") if settings["from_workload"] else ()
    plan = operator_plan(chosen.choices, settings | dict.fromkeys(unused), out_folder(settings))
    if settings["script"] is not None:
        write_scripts(chosen.choices, plan.cases, settings)
        return
    checking = any(settings[name] is not None for name in ("check", "save", "against"))
    save = None if settings["save"] is None else writable(settings["save"], keep=[])
    if checking:
        timed = any(settings[name] is not None for name in ("iterations", "min_time"))
        plan = with_check(plan, timed=timed, save=save, against=settings["against"])

    results = carry_out(plan, settings)
    records = results.records
    refusals = [r.failure.message for r in records if r.failure and r.failure.cause == "refused"]
    if refusals and len(refusals) == len(records):  # no torch, or no such device
        raise PerfkitError(refusals[0])
    failed = any(record.status in ("failed", "interrupted") for record in records)
    if checking and records:
        checks = [check for record in records if (check := operator_check_of(record))]
        failed |= any(check.problem for check in checks)
        if save and not results.interrupted:
            saved = save_reference(save, records)
            say(
                f"Saved {counted(saved, 'test')} in {settings['save']}."
                if saved
                else "No test was fit to save."
            )
            failed |= not saved
        else:
            failed |= all(check.unchecked for check in checks)  # a check of nothing has not held
    document = document_of(records) if records else None
    if document:
        document = dataclasses.replace(document, sections=[*chosen.sections, *document.sections])
    conclude(results, settings, document, failed)
