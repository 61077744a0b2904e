import dataclasses
import importlib
import sys

import pytest

from perfkit.worker.workloads.contract import Config
from perfkit.worker.workloads.resolve import resolve


@pytest.fixture
def build(monkeypatch):
    """Builds a workload in this process, by the steps that the supervisor and the worker take."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))

    def build(name, **settings):
        config = Config(**{"batch_size": 0, **settings})
        source = resolve(str(name), config)
        config = dataclasses.replace(config, batch_size=source.batch_size)
        return importlib.import_module(f"perfkit.worker.workloads.{source.kind}").prepare(source, config)()

    return build
