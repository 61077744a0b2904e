"""`perfkit doctor`."""

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import FORMAT, PROCESS, Settings, group, takes

# fmt: off
_MEASURING = group(
    "Measuring",
    ("events", list[str], "--events -e", "LIST", "The events or sets to check (default: default,tlb)."),
    ("min_time", float, "--min-time", "S", "Seconds for which to count and watch the noise (default 1)."),
    ("warmup", int, "--warmup", "N", "Warm-up steps of the test workload (default 2)."),
    ("timeout", float, "--timeout", "S", "Give up after this long, as on a torch that hangs."),
    ("label", str, "--label", "NAME", "This machine's name."),
)
_OUT = group("Output", ("out", str, "--out", "DIR", "Keep the record and the report here (default: none)."))
# fmt: on


@takes(PROCESS, _MEASURING, _OUT, FORMAT, ELSEWHERE, without=("plugin",))
def command(settings: Settings) -> None:
    """Say what this machine can count, and whether its torch suits its CPU.

    It changes no setting, and works without perf or torch.

    Example: perfkit doctor --python ~/venv/bin/python
    """
    import tempfile

    from perfkit.cli.running import carry_out, conclude, out_folder
    from perfkit.measure.doctor_plan import doctor_plan

    with tempfile.TemporaryDirectory(prefix="perfkit-doctor-") as scratch:
        # Nobody is there to read a detached run's screen.
        out = out_folder(settings) if settings["out"] or settings["detach"] else scratch
        results = carry_out(doctor_plan(settings, out), settings)
    conclude(results, settings, failed=not results.records)
