"""The name by which a board knows a job, so that the same command finds it again."""

import dataclasses
import hashlib
import json

from perfkit.measure.plan import Plan
from perfkit.record.case import Case, Method
from perfkit.record.codec import encode

_PROTOCOL = 1  # raise it when an agent can no longer take over the jobs of an older one
# The names that 0.1.0 gave hold these even at their defaults. Never add to them.
_PLAN_FIELDS = ("out", "resume", "retry_failed", "share_worker", "any_host")
_CASE_FIELDS = ("kind", "test", "device", "dtype", "mode", "channels_last", "pretrained", "trust_pickle")
_METHOD_FIELDS = ("multiplex", "repeat", "sync", "last_phase")


def job_name(plan: Plan, host: str) -> str:
    """`plan` has its paths as they are within the job's folder."""
    fields = _named_fields(dataclasses.replace(plan, retry_failed=False), _PLAN_FIELDS)
    fields["cases"] = [_named_fields(case, _CASE_FIELDS) for case in plan.cases]
    fields["method"] = _named_fields(plan.method, _METHOD_FIELDS)
    return short_hash([_PROTOCOL, host, fields])


def short_hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _named_fields(part: Plan | Case | Method, always: tuple[str, ...]) -> dict[str, object]:
    """A field at its default is left out, so that a new field renames no job."""
    defaults = {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(part)
    }
    return {
        name: value
        for name, value in encode(part).items()
        if name in always or getattr(part, name) != defaults[name]
    }
