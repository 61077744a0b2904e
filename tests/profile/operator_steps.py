"""Small steps, each put through the operators pass. Prints the results."""

import json
import sys
import time

import torch
from torch import nn

from perfkit.worker.extras import Context, operators
from perfkit.worker.workloads.contract import Config, Workload

TASK_CLOCK = [{"task-clock": [{"type": 1, "config": 1, "exclude_kernel": 1}]}]


def evaluating(module, *inputs, context=torch.no_grad):
    def step():
        with context():
            module(*inputs)

    return Workload(step, module=module.eval())


def training(module, *inputs):
    return Workload(lambda: module(*inputs).sum().backward(), module=module)


def convolutions():
    return nn.Sequential(
        nn.Conv2d(4, 8, 3, stride=2, padding=1, groups=2),
        nn.Conv2d(8, 6, (3, 2), dilation=2),
        nn.ConvTranspose2d(6, 5, 2, stride=2),
    )


def ungrouped():
    return nn.Sequential(nn.Conv1d(4, 8, 3, stride=2), nn.ConvTranspose1d(8, 3, 4), nn.Conv1d(3, 2, 1))


class Products(nn.Module):
    def forward(self, a, b):
        kept = a + 1  # on TorchScript's stack below the arguments of the next call
        return kept, torch.mm(a, b)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 2

    @staticmethod
    def backward(_, gradient):
        return gradient * 2


def workloads():
    layers, rows = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)), torch.ones(8, 16)
    heads, left, right = torch.ones(2, 3, 10, 8), torch.ones(3, 5), torch.ones(5, 7)
    encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    weight, vector = torch.ones(4, requires_grad=True), torch.ones(5)
    yield "layers", evaluating(layers, rows)
    yield "inference_mode", evaluating(layers, rows, context=torch.inference_mode)
    yield "layers_train", training(layers, rows)
    yield "convolutions", evaluating(convolutions(), torch.ones(2, 4, 17, 15))
    yield "convolutions_train", training(ungrouped(), torch.ones(2, 4, 17))
    yield "attention", Workload(lambda: nn.functional.scaled_dot_product_attention(heads, heads, heads))
    yield "fused_encoder", evaluating(encoder, torch.ones(2, 10, 16))
    yield "lstm", evaluating(nn.LSTM(6, 5), torch.ones(7, 2, 6))
    yield "matrix_vector", Workload(lambda: left @ vector)
    sparse = left.to_sparse()
    yield "sparse", Workload(lambda: (left @ right, torch.mm(sparse, right)))
    yield "scripted", evaluating(torch.jit.trace(Products(), (left, right)), left, right)
    yield "own_function", Workload(lambda: Doubling.apply(weight).sum().backward())
    yield "many_shapes", Workload(lambda: [torch.ones(n, 2) @ torch.ones(2, 3) for n in range(1, 601)])


def main():
    torch.set_num_threads(1)
    results, built = {}, dict(workloads())
    for name, workload in built.items():
        for _ in range(3):
            workload.step()
        results[name] = operators.run(Context(workload, Config(), {"detail": True}, tuple, 0, TASK_CLOCK))
    results["brief"] = operators.run(Context(built["many_shapes"], Config(), {}, tuple, 0, TASK_CLOCK))
    results["dynamo_imported"] = "torch._dynamo" in sys.modules
    queued = torch.ones(3, 3, device="meta")
    waiting = Context(Workload(lambda: queued @ queued), Config("meta"), {}, lambda: time.sleep(0.05), 0, [])
    results["accelerator"] = operators.run(waiting)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
