"""A workload whose start and peak are known, for this machine and for the board."""

SLOW_MODULE = "import time\ntime.sleep(0.7)\n"
WEIGHT_BYTES, ACTIVATION_BYTES, TRAINED_BYTES = 64_000_000, 200_000_000, 1_000_000

PLANTED = """
import sluggish
import torch

class Spike(torch.nn.Module):
    def forward(self, x):
        with torch.no_grad():
            first = torch.ones(50_000_000)[:4].sum()
        return x * first

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(torch.ones(16_000_000), requires_grad=False)
        self.register_buffer("half_of_it", self.table.data[:8_000_000])
        self.register_buffer("untouched", torch.empty(16_000_000))
        self.linear = torch.nn.Linear(500, 500, bias=False)
        self.spike = Spike()

    def forward(self, x):
        return self.spike(self.linear(x))

def build(config):
    net, x = Net(), torch.ones(1, 500)
    optimizer = torch.optim.Adam(net.linear.parameters())

    def step():
        loss = net(x).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step
"""
