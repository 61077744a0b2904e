"""The worker's half of a check and of a fingerprint, in this process."""

import math

import pytest
import torch
from records import make_record
from torch import nn

from perfkit.analysis.findings.check import find
from perfkit.analysis.fingerprint import outputs_of
from perfkit.record.extras import CHECK
from perfkit.record.run import Built, Extra
from perfkit.worker.extras import Context, check, fingerprint
from perfkit.worker.workloads import builtin, portable, resolve
from perfkit.worker.workloads.assembly import Model, assemble
from perfkit.worker.workloads.contract import Config, Workload

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Block(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain
        self.dense, self.activation = nn.Linear(16, 16), nn.ReLU(inplace=True)

    def forward(self, x):
        return x + self.activation(self.dense(x)) * self.gain


def network(gain=1.0, outputs=4):
    module = nn.Sequential(Block(1.0), Block(gain), nn.Linear(16, outputs))
    portable.fill_weights(module, {})
    return module.eval()


def built(module, inputs="x", **settings):
    return assemble(Model(module, (portable.values(inputs, (2, 16)),)), Config(**settings)), Config(
        **settings
    )


def context(workload, config, options=None, outputs=None):
    return Context(workload, config, options or {}, lambda: None, 0.0, [], outputs)


@pytest.fixture
def checked(tmp_path):
    """Without `expected`, the reference that was saved last is used again."""

    def run(actual, expected=None, sources=("script", "script"), **options):
        path = str(tmp_path / "reference")
        if expected:
            names = {"workload": "good.py", "digest": "good", "source": sources[1]}
            assert check.run(context(*expected, {**names, "save": path}))["saved_bytes"]
        names = {"workload": "bad.py", "digest": "bad", "source": sources[0], "reference_name": "ref"}
        data = check.run(context(*actual, {**names, "against": path, **options}))
        return make_record(extras={"check": Extra(data)})

    return run


def divergence(record):
    layer = CHECK.of(record).first_divergence
    return layer and layer.module


def codes(record):
    return [finding.code for finding in find(record)]


@pytest.mark.parametrize("name", ["BERT_tiny", "mobilenet_v2"])
def test_an_error_of_one_percent_is_named_in_early_and_late_layers(checked, name):
    config = Config(input_shape=("1,3,64,64",) if name == "mobilenet_v2" else ())
    build = builtin.prepare(resolve.resolve(name, config), config)
    layers = [layer.module for layer in CHECK.of(checked((build(), config), (build(), config))).layers]
    for layer in (layers[0], layers[len(layers) // 2], layers[-2]):
        workload = build()
        workload.module.get_submodule(layer).register_forward_hook(lambda _, __, output: output * 1.01)
        assert divergence(checked((workload, config))) == layer


def test_different_weights_are_told_from_different_arithmetic(checked):
    record = checked(built(network(gain=1.01)), built(network()))
    assert (divergence(record), codes(record), CHECK.of(record).weights) == ("1", ["divergence"], "same")
    changed = network()
    changed[1].dense.weight.data[3, 5] += 1
    record = checked(built(changed), built(network()))
    assert (divergence(record), codes(record)) == ("1.dense", ["divergence", "weights-differ"])
    assert CHECK.of(record).different_weights == ("1.dense.weight",)
    assert codes(checked(built(network(), "y"), built(network()))) == ["divergence", "inputs-differ"]


@pytest.mark.parametrize(
    "settings", [{"dtype": "bf16"}, {"dtype": "fp16"}, {"dtype": "int8"}, {"mode": "jit"}]
)
def test_another_dtype_or_mode_passes_unless_it_is_wrong(checked, settings):
    assert codes(checked(built(network(), **settings), built(network()))) == []
    assert codes(checked(built(network(gain=-4.0), **settings), built(network()))) == ["divergence"]


def test_a_tolerance_of_your_own_replaces_the_dtypes(checked):
    assert divergence(checked(built(network(1.01)), built(network()), tolerance=0.1)) is None
    assert divergence(checked(built(network(), dtype="bf16"), built(network()), tolerance=1e-4)) == "0.dense"


@pytest.mark.parametrize("form", ["traced", "scripted", "program"])
def test_the_layers_of_a_saved_model_are_named(checked, form):
    def saved(module):
        inputs = (portable.values("x", (2, 16)),)
        if form == "program":
            module = torch.export.export(module, inputs).module()
        else:
            module = torch.jit.trace(module, inputs) if form == "traced" else torch.jit.script(module)
        return Workload(lambda: None, module=module, inputs=inputs), Config()

    assert divergence(checked(saved(network(1.01)), saved(network()), ("saved", "saved"))) == "1"
    agreed = checked(saved(network()), built(network()), ("saved", "script"))
    assert codes(agreed) == []
    assert [layer.module for layer in CHECK.of(agreed).layers][:3] == ["0.dense", "0.activation", "0"]


def test_frozen_files_still_tell_their_weights_apart(checked):
    changed = network()
    changed[2].bias.data += 1
    record = checked(built(changed, mode="jit"), built(network(), mode="jit"), ("saved", "saved"))
    assert (divergence(record), codes(record)) == ("(output)", ["divergence", "weights-differ"])


def test_another_structure_is_refused_and_not_called_a_mismatch(checked):
    verdict = CHECK.of(checked(built(network(outputs=5)), built(network())))
    assert "another workload" in verdict.refused
    assert verdict.layers == ()


def test_a_nan_is_never_saved_as_a_reference(tmp_path):
    options = {"workload": "m.py", "digest": "", "source": "script", "save": str(tmp_path / "reference")}
    data = check.run(context(*built(network(gain=math.nan)), options))
    assert divergence(make_record(extras={"check": Extra(data)})) == "1"
    assert list(tmp_path.iterdir()) == []


def test_a_callable_is_checked_by_what_it_returns(checked):
    def returning(value):
        return Workload(lambda: value), Config()

    assert divergence(checked(returning([1.0, 2.0]), returning(torch.tensor([1.0, 2.0]).numpy()))) is None
    assert divergence(checked(returning([1.0, 2.1]), returning([1.0, 2.0]))) == "(output)"
    assert "nothing to check" in CHECK.of(checked(returning(None), returning(1.0))).refused


def fingerprinted(workload, config, name="model.py"):
    data = fingerprint.run(context(workload, config, outputs=workload.step()))
    return make_record(name, extras={"fingerprint": Extra(data)}, built=Built("file", "digest"))


def outputs_differ(a, b):
    outputs = outputs_of(a, b)
    return outputs.sentence if outputs.state == "differ" else None


def test_a_fingerprint_tells_of_other_outputs_for_the_same_data():
    base = fingerprinted(*built(network()))
    assert outputs_differ(base, fingerprinted(*built(network()))) is None
    assert outputs_differ(base, fingerprinted(*built(network(), dtype="bf16"))) is None
    assert "same weights and inputs" in outputs_differ(base, fingerprinted(*built(network(1.05))))
    assert "% of" in outputs_differ(base, fingerprinted(*built(network(2.0), dtype="fp16")))
    assert "NaN" in outputs_differ(base, fingerprinted(*built(network(math.nan))))


def test_a_fingerprint_is_silent_when_the_data_differ():
    base, changed = fingerprinted(*built(network())), network()
    changed[0].dense.weight.data[3, 5] += 5
    assert outputs_differ(base, fingerprinted(*built(changed))) is None
    assert outputs_differ(base, fingerprinted(*built(network(), "y"))) is None
    assert outputs_differ(base, make_record()) is None
    assert outputs_differ(base, make_record(extras={"fingerprint": Extra({"outputs": 3})})) is None


def test_frozen_weights_count_as_the_same_only_under_the_same_seed():
    torch.manual_seed(1)
    base = fingerprinted(*built(network()))
    assert "same source and seed" in outputs_differ(base, fingerprinted(*built(network(1.05), mode="jit")))
    torch.manual_seed(2)
    assert outputs_differ(base, fingerprinted(*built(network(1.05), mode="jit"))) is None


def test_training_and_steps_without_tensors_have_no_fingerprint():
    workload, config = built(network(), test="train")
    assert fingerprint.run(context(workload, config, outputs=workload.step())) == {}
    assert fingerprint.run(context(Workload(lambda: 3), Config(), outputs=3)) == {}
