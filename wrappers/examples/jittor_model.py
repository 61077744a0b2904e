"""Models in Jittor, on the CPU. With Jittor in a venv of its own:

    perfkit stat jittor_model.py --python VENV/bin/python --env nvcc_path= --env use_mkl=0 --env use_mpi=0

Jittor compiles itself on its first import, and each operator on first use. Run once to fill its cache.
"""

import jittor
from jittor import models, nn


def build(config):
    """The layers of model.py, to compare the two frameworks."""
    layers = nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.AvgPool2d(16), nn.Flatten(), nn.Linear(256, 10)
    return step_of(nn.Sequential(*layers), 64, config)


def resnet50(config):
    """Run it as jittor_model.py:resnet50. Without MKL, a step takes many seconds."""
    return step_of(models.resnet50(), 224, config)


def step_of(model, side, config):
    if (config.device, config.dtype) != ("cpu", "fp32"):
        raise ValueError("This example runs on the CPU in fp32.")
    images = jittor.randn(config.batch_size, 3, side, side)
    labels = jittor.randint(0, 10, (config.batch_size,))
    optimizer = nn.SGD(model.parameters(), 0.001)
    jittor.sync_all()

    # Jittor is lazy: without a sync, a step would only describe its work.
    def evaluate():
        with jittor.no_grad():
            model(images).sync()

    def train():
        optimizer.step(nn.cross_entropy_loss(model(images), labels))
        jittor.sync_all()

    if config.test == "train":
        return train
    model.eval()
    return evaluate
