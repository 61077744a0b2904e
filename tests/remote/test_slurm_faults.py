import pytest

from perfkit.errors import PerfkitError
from perfkit.measure.plan import Plan
from perfkit.measure.progress import Observer
from perfkit.record.case import Case
from perfkit.remote.slurm.batch import batches_in
from perfkit.remote.slurm.cluster import Placement
from perfkit.remote.slurm.sweep import execute_on_slurm


@pytest.mark.parametrize(
    ("complaint", "kept"), [("Socket timed out on send/recv operation", 1), ("Invalid account", 0)]
)
def test_a_batch_is_kept_only_if_slurm_may_have_queued_it(tmp_path, monkeypatch, model, complaint, kept):
    """Scripts stand in for a controller that is too busy to answer."""
    model("#!/bin/sh\n", "squeue").chmod(0o755)
    model(f"#!/bin/sh\necho 'sbatch: error: {complaint}' >&2; exit 1\n", "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    plan = Plan((Case(str(model("def build(config): ..."))),), out=str(tmp_path / "out"))
    with pytest.raises(PerfkitError, match=complaint):
        execute_on_slurm(plan, Placement(), Observer())
    assert len(list(batches_in(tmp_path / "out"))) == kept


def test_a_damaged_batch_is_told(tmp_path, caplog):
    (tmp_path / ".slurm/perfkit-1").mkdir(parents=True)
    (tmp_path / ".slurm/perfkit-1/plan").write_text("{")
    assert list(batches_in(tmp_path)) == []
    assert "may be submitted again" in caplog.text
