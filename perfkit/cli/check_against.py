"""What `check --against` names: a reference, or another way to run here."""

import dataclasses
import os
import re
from typing import Any

from perfkit.cli.options import Settings
from perfkit.errors import PerfkitError
from perfkit.measure.prepare import is_device, resolve
from perfkit.measure.settings import CASE_SETTINGS, canonical, make_case
from perfkit.record.case import Case
from perfkit.worker.errors import Refused
from perfkit.worker.numerics.envelope import is_reference
from perfkit.worker.numerics.reference import for_another_workload, load
from perfkit.worker.workloads.catalog import CATALOG
from perfkit.worker.workloads.files import SAVED_SUFFIXES
from perfkit.worker.workloads.formats import identify
from perfkit.worker.workloads.resolve import DTYPES, MODES


def other_case(case: Case, against: str, settings: Settings) -> Case | None:
    """What --against asks to run here. None when it is a reference."""

    def changed(**changes: Any) -> Case:
        return make_case(case.workload, settings | changes)

    def other_model() -> Case:
        # The dtype and the mode are what is being checked, so the other model keeps its own.
        return make_case(against, settings | dict.fromkeys(("dtype", "mode", "pretrained", "data")))

    path = os.path.expanduser(against)
    if os.path.isfile(path):
        if is_reference(path):
            return None
        if os.access(path, os.X_OK) and re.match(r"python|pypy", os.path.basename(os.path.realpath(path))):
            return changed(python=path)
        if not path.endswith(".py"):
            _require_saved_model(path)
        return other_model()
    if against in (*MODES, *DTYPES) or is_device(against):
        return changed(
            **{"mode" if against in MODES else "dtype" if against in DTYPES else "device": against}
        )
    if re.fullmatch(r"(.*/)?python[\d.]*t?", against):
        return changed(python=path)
    if against in CATALOG or ".py:" in against:
        return other_model()
    if not re.match(r"[\w-]+=", against):
        raise PerfkitError(
            f"--against {against} is no file, device, mode, dtype or Python. Check the path, or make the "
            f"reference with `perfkit check {case.workload} --save FILE`."
        )
    changes: dict[str, Any] = canonical(dict(re.findall(r"([\w-]+)=(.*?)(?:,(?=[\w-]+=)|$)", against)))
    for name, text in changes.items():
        if name not in CASE_SETTINGS or name == "test":
            raise PerfkitError(f"--against cannot change {name}. Try device, mode, dtype, python or env.")
        changes[name] = int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
    return changed(**changes)


def _require_saved_model(path: str) -> None:
    try:
        is_model = identify(path) not in ("state_dict", "safetensors")
    except Refused:
        is_model = False
    if not is_model:
        raise PerfkitError(
            f"{path} is damaged, or is neither a reference nor a saved model. Copy it again, or make a "
            "reference with `perfkit check WORKLOAD --save FILE`."
        )


def identity_of(case: Case, settings: Settings) -> dict[str, str]:
    """What a reference says of its workload. Paths differ between machines, so a file goes by its name."""
    if case.workload.startswith("torchbench:"):  # its checkout may be on the board alone
        return {"workload": case.workload, "digest": case.workload, "source": "named"}
    file = re.sub(r"(?<=\.py):\w+$", "", case.workload)
    if settings["host"] and file.endswith((".py", *SAVED_SUFFIXES)) and not os.path.exists(file):  # likewise
        kind = "script" if file.endswith(".py") else "saved"
        return {"workload": os.path.basename(case.workload), "digest": "", "source": kind}
    source, _ = resolve(case)
    if source.origin == "file":
        return {"workload": os.path.basename(case.workload), "digest": source.digest, "source": source.kind}
    is_folder = source.target.startswith("hf:/")
    name = f"hf:{os.path.basename(source.target)}" if is_folder else case.workload
    return {"workload": name, "digest": source.digest, "source": "script" if is_folder else "named"}


def as_in_reference(case: Case, path: str, settings: Settings) -> Case:
    """Refuses another workload's reference while that is cheap, and takes the sizes that were not given."""
    name = settings["against"]
    origin, identity = load(path).origin, identity_of(case, settings)
    if origin.source != identity["source"]:
        return case
    if origin.source == "named" and origin.workload != identity["workload"]:
        raise for_another_workload(name, origin, case.workload)
    if case.batch_size and origin.batch_size and case.batch_size != origin.batch_size:
        raise PerfkitError(
            f"{name} is a reference for a batch of {origin.batch_size}, not {case.batch_size}. "
            "Leave out --bs, or save another."
        )
    return dataclasses.replace(
        case,
        batch_size=case.batch_size or (None if case.input_shape else origin.batch_size or None),
        input_shape=case.input_shape or tuple(origin.input_shape),
        pretrained=case.pretrained or origin.pretrained,
    )
