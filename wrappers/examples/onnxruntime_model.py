"""Any ONNX file in ONNX Runtime, on the CPU. torch is never imported.

perfkit stat onnxruntime_model.py --data model.onnx --threads 4
"""

import os

import numpy
import onnxruntime


def build(config):
    if config.data is None or (config.device, config.test) != ("cpu", "eval"):
        raise ValueError("This example evaluates an ONNX file on the CPU. Name it with --data model.onnx.")
    options = onnxruntime.SessionOptions()
    # --threads sets this variable, which ONNX Runtime does not read by itself.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = onnxruntime.InferenceSession(config.data, options, providers=["CPUExecutionProvider"])
    inputs = {wanted.name: ones_for(wanted, config.batch_size) for wanted in session.get_inputs()}
    return lambda: session.run(None, inputs)


def ones_for(wanted, batch_size):
    """Of the sizes that the file leaves open, the first is the batch, and any other is 128."""
    shape = [
        size if isinstance(size, int) else 128 if i else batch_size for i, size in enumerate(wanted.shape)
    ]
    dtype = wanted.type[len("tensor(") : -1]
    return numpy.ones(shape, "float32" if dtype == "float" else dtype)
