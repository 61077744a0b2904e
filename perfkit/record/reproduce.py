"""The command line that measures a case again."""

import dataclasses
import shlex
from typing import Any

from perfkit.record.case import NOT_SETTINGS, Case, Method

_SHORT_FLAGS = {"device": "-d", "test": "-t", "batch_size": "--bs", "events": "-e", "repeat": "-r"}


def command_line(case: Case, method: Method) -> str:
    flags = [*_changed(case), *_changed(method)]
    for name, value in case.options.items():
        flags += flag_words(name, value)
    if case.kind == "command":
        words = ["stat", *flags, "--", *case.command]
    elif case.kind == "operator":
        words = ["ops", "--test-name", case.workload, *flags]
        words += ["--check"] if "operator_check" in method.extras else []
    elif verb := next((name for name in ("check", "export") if name in method.extras), None):
        words = [verb, case.workload, *flags, *method.extras[verb].get("flags", ())]
    elif case.kind == "load":
        words = ["load", case.workload, *flags]
    elif case.kind == "doctor":
        words = ["doctor", *flags]
    elif "kernels" in method.extras:
        words = ["profile", case.workload, *flags]
    else:
        words = ["stat", case.workload, *flags, *([] if "operators" in method.extras else ["--no-operators"])]
    return shlex.join(["perfkit", *words])


def _changed(settings: Case | Method) -> list[str]:
    words = []
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if field.name not in NOT_SETTINGS and value != field.default:
            words += flag_words(field.name, value)
    return words


def flag_words(name: str, value: Any) -> list[str]:
    flag = _SHORT_FLAGS.get(name, "--" + name.replace("_", "-"))
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, (list, tuple)) else [value]
    return [word for item in values for word in (flag, f"{item:g}" if type(item) is float else str(item))]
