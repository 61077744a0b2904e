"""The worker's course: take a job, go through its phases, run its extra passes."""

from __future__ import annotations

import importlib
import sys
import time
from typing import TYPE_CHECKING, Any

from .channel import Channel
from .device import Device
from .errors import Refused, Unsupported
from .phases import Phases
from .timing import Loop
from .torch_build import describe_build, describe_version

if TYPE_CHECKING:
    from .workloads.contract import Config, Workload


def serve(read_fd: int, write_fd: int) -> None:
    channel = Channel(read_fd, write_fd)
    job = channel.receive()
    while job:
        _Job(channel, job).run()
        job = channel.ask("done")


class _Job:
    def __init__(self, channel: Channel, job: dict[str, Any]) -> None:
        self._channel = channel
        self._job = job
        self._device = Device(job["config"]["device"], job["threads"], job["interop_threads"])
        self._phases = Phases(channel, self._device, job["fifos"])
        self._step_s = 0.0

    def run(self) -> None:
        try:
            workload, config = self._build()
            if self._job["last_phase"] != "build":
                self._step(workload, config)
        except BaseException as error:  # a workload's sys.exit() is a failure too
            self._phases.stop()
            self._channel.ask("failure", **_explain(error))
            self._phases.report(finished=False)
            self._channel.ask("torch", build=describe_version())
        else:
            self._channel.ask("measured")
            self._afterwards(workload, config)
        self._phases.close()

    def _build(self) -> tuple[Workload, Config]:
        job, phases = self._job, self._phases
        if job["launched"] is not None:
            phases.adopt_startup(job["launched"])
            phases.end()
        phases.begin("import")
        from .workloads.contract import Config, Source

        config = Config(**{**job["config"], "input_shape": tuple(job["config"]["input_shape"])})
        source = Source(**job["source"])
        for plugin in job["plugins"]:
            _import_plugin(plugin)
        build = importlib.import_module(f".workloads.{source.kind}", __package__).prepare(source, config)
        self._device.set_up()
        phases.end()
        self._channel.ask("torch", build=describe_version())

        phases.begin("build")
        workload: Workload = build()
        self._device.set_up()
        self._wait_for_device()
        phases.end()
        self._describe(workload)
        return workload, config

    def _describe(self, workload: Workload) -> None:
        fields = ("unit", "items_per_step", "batch_size", "input_size", "parameters", "dtype", "mode")
        self._channel.ask("built", **{name: getattr(workload, name) for name in fields})

    def _step(self, workload: Workload, config: Config) -> None:
        phases = self._phases
        if workload.before_step:
            workload.before_step()
        phases.begin("first")
        outputs = workload.step()
        self._device.set_up()
        self._wait_for_device()
        self._step_s = phases.stop()
        phases.report(steps=1)
        self._describe(workload)  # a lazy workload knows its size only now
        if self._job["fingerprint"]:
            self._extra("fingerprint", {}, workload, config, outputs)
        del outputs
        if self._job["last_phase"] == "first":
            return
        self._loop(workload, "warmup", 0)
        for pass_number in range(self._job["passes"]):
            self._loop(workload, "steady", pass_number)

    def _loop(self, workload: Workload, name: str, pass_number: int) -> None:
        before_step = workload.before_step
        between = (lambda: self._phases.uncounted(before_step)) if before_step else None
        loop = Loop(self._job[name], self._step_s)
        if before_step:
            before_step()  # what it frees must not count towards this phase's peak
        self._phases.begin(name, pass_number, expected_s=loop.expected_s, step_s=self._step_s)
        loop.run(workload.step, self._device.synchronize, between)
        self._phases.stop()
        timings = loop.timings()
        if timings:
            self._step_s = sorted(timings)[len(timings) // 2]
        self._phases.report(steps=loop.steps, timings=timings, calls=loop.calls)

    def _afterwards(self, workload: Workload, config: Config) -> None:
        described = self._describe_torch()
        if workload.afterwards and self._job["last_phase"] == "steady":
            self._extra("figures", {}, workload, config)
        for name, options in self._job["extras"].items():
            self._extra(name, options, workload, config)
            described = described or self._describe_torch()  # doctor imports torch in a pass

    def _describe_torch(self) -> bool:
        build = describe_build()
        self._channel.ask("torch", build=build)
        return build is not None

    def _extra(
        self, name: str, options: dict[str, Any], workload: Workload, config: Config, outputs: Any = None
    ) -> None:
        from .extras import Context

        supplied = self._channel.ask("extra_begin", name=name)
        context = Context(
            workload=workload,
            config=config,
            options={**options, **supplied},
            synchronize=self._wait_for_device,
            step_s=self._step_s,
            passes=self._job["encodings"],
            first_outputs=outputs,
        )
        started = time.monotonic()
        try:
            result = {"data": importlib.import_module(f".extras.{name}", __package__).run(context)}
        except (Exception, SystemExit) as error:
            result = {"error": _explain(error)["message"]}
        self._channel.ask("extra_end", name=name, seconds=round(time.monotonic() - started, 6), **result)

    def _wait_for_device(self) -> None:
        if self._device.synchronize:
            self._device.synchronize()


def _import_plugin(name: str) -> None:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Refused(
            f"The plug-in {name} cannot be imported: {error}. Install it, or set --python."
        ) from None


def _explain(error: BaseException) -> dict[str, str]:
    if isinstance(error, (Refused, Unsupported)):
        return {"cause": "refused" if isinstance(error, Refused) else "unsupported", "message": str(error)}
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        message = "This Python has no torch. Install it, or name a Python that has it with --python."
        return {"cause": "refused", "message": message, "missing": "torch"}
    import traceback

    traceback.print_exception(type(error), error, error.__traceback__)
    sys.stderr.flush()
    return {"cause": "exception", "message": f"{type(error).__name__}: {error}"[:1000]}
