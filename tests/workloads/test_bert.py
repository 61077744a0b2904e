from collections import Counter

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from perfkit.worker.workloads.models import bert

TORCHBENCH_CALLS = {
    "add": 75,
    "linear": 74,
    "dropout": 61,
    "transpose": 61,
    "view": 48,
    "div": 36,
    "mean": 24,
    "std": 24,
    "sub": 24,
    "mul": 24,
    "matmul": 24,
    "eq": 12,
    "masked_fill": 12,
    "softmax": 12,
    "contiguous": 12,
    "gelu": 12,
    "unsqueeze": 2,
    "embedding": 2,
    "log_softmax": 2,
    "nll_loss_nd": 2,
    "gt": 1,
    "repeat": 1,
    "slice": 1,
    "select": 1,
}


def test_bert_pytorch_has_torchbenchs_parameters_flops_and_operator_calls(build):
    workload = build("BERT_pytorch")
    assert (workload.parameters, workload.batch_size, workload.unit) == (115_805_991, 2, "sen/s")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        workload.step()
    calls = Counter(event.name.removeprefix("aten::") for event in profile.events() if not event.cpu_parent)
    assert calls == TORCHBENCH_CALLS
    assert calls.total() == 547
    with FlopCounterMode(display=False) as counter:
        workload.step()
    assert counter.get_total_flops() == 52_560_795_648


def test_bert_pytorch_trains_with_torchbenchs_flops(build):
    workload = build("BERT_pytorch", test="train", device="meta")
    with FlopCounterMode(display=False) as counter:
        workload.step()
    assert (workload.batch_size, counter.get_total_flops()) == (16, 1_261_459_095_552)


def test_the_eval_loss_is_finite(build):
    workload = build("BERT_tiny")
    assert bert.loss(workload.step(), *bert.targets_for(workload.inputs[0])).isfinite()


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "fp16"])
def test_training_keeps_a_finite_loss_and_moves_the_weights(build, dtype):
    workload = build("BERT_tiny", test="train", dtype=dtype)
    before = workload.module.masked_token.weight.clone()
    assert all(workload.step().isfinite() for _ in range(3))
    assert not torch.equal(before, workload.module.masked_token.weight)


def test_padding_does_not_reach_the_real_tokens(build):
    workload = build("BERT_tiny")
    tokens, segments = workload.inputs
    real = int((tokens > 0).sum())
    assert real < tokens.size(1)
    with torch.no_grad():
        unpadded = workload.module(tokens[:, :real], segments[:, :real])[1]
    torch.testing.assert_close(workload.step()[1][:, :real], unpadded)
