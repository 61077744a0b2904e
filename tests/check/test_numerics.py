import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from perfkit.worker.errors import Refused
from perfkit.worker.numerics import envelope
from perfkit.worker.numerics.difference import difference, tolerance_for
from perfkit.worker.numerics.digests import exact_digest, sampled_digests
from perfkit.worker.numerics.summarise import summarise
from perfkit.worker.numerics.summary import Summary
from perfkit.worker.workloads import portable

FP32 = tolerance_for("fp32")


def compared(actual, expected, tolerance=FP32, **options):
    stored = Summary.from_json(json.loads(json.dumps(summarise(expected).to_json(), allow_nan=False)))
    return difference(summarise(actual), stored, tolerance, **options)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 400_000), st.floats(0, 1, exclude_max=True))
def test_one_wrong_value_shows_wherever_it_is(count, place):
    expected = portable.values("x", (count,))
    actual = expected.clone()
    actual[int(place * count)] += 0.1
    assert compared(expected, expected).error == 0
    assert compared(actual, expected).problem == "mismatch"


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e25])
def test_the_error_is_relative_to_the_rms(scale):
    expected = torch.tensor([3.0, -3.0, 3.0, -3.0]) * scale
    actual = expected * torch.tensor([1, 1, 1.01, 1])
    assert compared(actual, expected).error == pytest.approx(0.01, rel=1e-3)


def test_layout_does_not_matter_and_order_does():
    images = portable.values("x", (2, 8, 16, 16))
    assert compared(images.contiguous(memory_format=torch.channels_last), images).error == 0
    assert compared(images.transpose(2, 3), images).problem == "mismatch"
    assert compared(images.flatten(), images).problem == "shape"


@pytest.mark.parametrize(("value", "problem"), [(math.nan, "NaN"), (math.inf, "Inf"), (-math.inf, "Inf")])
def test_nan_and_inf_fail_even_when_the_reference_has_them(value, problem):
    good = portable.values("x", (300_000,))
    bad = good.clone()
    bad[277_777] = value
    assert [compared(*pair).problem for pair in ((bad, good), (good, bad), (bad, bad))] == [problem] * 3


def test_a_mask_may_hold_the_minus_inf_that_the_reference_holds():
    mask = torch.full((4, 4), -math.inf).triu(1)
    assert compared(mask, mask, masks=True).problem == ""
    assert compared(mask, torch.zeros(4, 4), masks=True).problem == "Inf"


def test_values_where_the_reference_has_only_zeros_fail():
    assert compared(torch.full((9,), 1e-12), torch.zeros(9)).problem == "mismatch"


def test_rounding_passes_under_its_own_dtype_only():
    exact = portable.values("x", (5000,))
    assert compared(exact.bfloat16(), exact, tolerance_for("bf16", "fp32")).problem == ""
    assert compared(exact.bfloat16().float(), exact).problem == "mismatch"


@pytest.mark.parametrize(
    "tensor",
    [
        torch.empty(0, 3),
        torch.tensor(True),
        torch.arange(7),
        torch.eye(3).to_sparse(),
        torch.ones(3, dtype=torch.cfloat),
    ],
)
def test_any_kind_of_tensor_agrees_with_itself(tensor):
    assert compared(tensor, tensor).error == 0


def test_digests_see_one_bit_and_survive_a_change_of_dtype():
    weight = portable.values("w", (64, 64))
    other = weight.clone()
    other.view(torch.int32)[7, 9] ^= 1
    assert exact_digest([weight]) != exact_digest([other])
    for name, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
        assert sampled_digests([weight.to(dtype)]) == {name: sampled_digests([weight])[name]}
        assert sampled_digests([(weight * 1.1).to(dtype)]) != sampled_digests([weight.to(dtype)])


def test_any_cut_or_changed_byte_of_a_reference_is_refused(tmp_path):
    path = tmp_path / "reference"
    envelope.write(str(path), {"kind": "model"}, [1.5])
    assert envelope.read(str(path)) == ({"kind": "model"}, [1.5])
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(Refused, match="reference"):
                envelope.read(str(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_reference_is_the_same_in_another_encoding_or_line_ending(tmp_path, encoding, newline):
    path = tmp_path / "reference"
    envelope.write(str(path), {"kind": "modèle"}, [1.5])
    path.write_text(path.read_text(), encoding=encoding, newline=newline)
    assert envelope.read(str(path)) == ({"kind": "modèle"}, [1.5])
