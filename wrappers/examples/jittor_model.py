"""ResNet-50 in Jittor, on the CPU. With Jittor in a venv of its own:

    perfkit stat jittor_model.py --python VENV/bin/python --env nvcc_path= --env use_mkl=0 --env use_mpi=0

Jittor compiles itself on its first import, and each operator on first use. Run once to fill its cache.
"""

import jittor
from jittor import models, nn


def build(config):
    if (config.device, config.dtype) != ("cpu", "fp32"):
        raise ValueError("This example runs on the CPU in fp32.")
    model = models.resnet50()
    images = jittor.randn(config.batch_size, 3, 224, 224)
    labels = jittor.randint(0, 1000, (config.batch_size,))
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
