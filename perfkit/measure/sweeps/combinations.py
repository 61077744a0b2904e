"""Telling an impossible combination, which a sweep skips, from a typo, which stops it before it starts.

A refused case is a combination if each of its settings is accepted in some other company.
"""

import dataclasses
from collections.abc import Collection

from perfkit.errors import PerfkitError
from perfkit.measure.plan import Plan
from perfkit.measure.prepare import Prepared, Preparer
from perfkit.record.case import Case
from perfkit.settings.table import SHARED

_MAY_CLASH = tuple(name for name, row in SHARED.items() if row.may_clash)
_PLAIN = Case("")


def prepare_all(plan: Plan) -> list[Prepared]:
    preparer = Preparer()
    if not plan.resume:
        return [preparer.prepare(case) for case in plan.cases]
    trials = _Trials(preparer)
    results = [trials.attempt(case) for case in plan.cases]
    refused = [case for case, result in zip(plan.cases, results, strict=True) if isinstance(result, str)]
    for case in refused:
        trials.require(_only(case, ()))
        for name in _MAY_CLASH:
            trials.attempt(_only(case, [name]))
    for case in refused:
        for name in _MAY_CLASH:
            if (name, getattr(case, name)) not in trials.accepted:
                trials.require(_only(case, [name]))
    if refused and len(refused) == len(results) and not plan.any_host:
        trials.require(refused[0])
    return [
        _skipped(case, result, trials) if isinstance(result, str) else result
        for case, result in zip(plan.cases, results, strict=True)
    ]


class _Trials:
    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._results: dict[str, Prepared | str] = {}
        self.accepted: set[tuple[str, object]] = set()

    def attempt(self, case: Case) -> Prepared | str:
        """The case made ready, or the reason why it cannot be."""
        key = repr(case)
        if key not in self._results:
            try:
                self._results[key] = self._preparer.prepare(case)
                self.accepted |= {(name, getattr(case, name)) for name in _MAY_CLASH}
            except PerfkitError as error:
                self._results[key] = str(error)
        return self._results[key]

    def require(self, case: Case) -> Prepared:
        result = self.attempt(case)
        if isinstance(result, str):
            raise PerfkitError(result)
        return result


def _only(case: Case, kept: Collection[str]) -> Case:
    return dataclasses.replace(
        case, **{name: getattr(_PLAIN, name) for name in _MAY_CLASH if name not in kept}
    )


def _skipped(case: Case, reason: str, trials: _Trials) -> Prepared:
    """It borrows the digest and the default batch of a case that can run, so its record joins their row."""
    kin = trials.attempt(_only(case, ["test"]))
    kin = trials.require(_only(case, ())) if isinstance(kin, str) else kin
    filled = dataclasses.replace(case, batch_size=case.batch_size or kin.case.batch_size)
    return dataclasses.replace(kin, case=filled, refusal=reason)
