"""`doctor`: a short run that needs no torch, and then the checks, the riskiest last."""

import tempfile

from perfkit.measure.cases import make_case, make_method
from perfkit.measure.plan import Plan
from perfkit.measure.progress import Observer
from perfkit.record.extras import KNOWN_LOOPS, TORCH_IMPORT, TORCH_KERNELS
from perfkit.settings.commands import DoctorSettings
from perfkit.tasks.result import Result
from perfkit.tasks.running import carry_out, conclude, out_folder

_DEFAULTS = {"events": ["default,tlb"], "min_time": 1.0, "warmup": 2}


def doctor(settings: DoctorSettings, observer: Observer) -> Result:
    settings = DoctorSettings(**_DEFAULTS | settings.given())
    threads = {"threads": settings.threads, "interop_threads": settings.interop_threads}
    method = make_method(settings, {KNOWN_LOOPS: {}, TORCH_IMPORT: threads, TORCH_KERNELS: {}})
    with tempfile.TemporaryDirectory(prefix="perfkit-doctor-") as scratch:
        # Nobody is there to read a detached run's screen.
        out = out_folder(settings) if settings.out or settings.detach else scratch
        measured = carry_out(
            Plan((make_case("doctor", settings, "doctor"),), method, out), settings, observer
        )
    return conclude(measured, failed=not measured.records)
