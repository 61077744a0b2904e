"""A workload that calls the kernel in kernel.S. Give the machine its library with --bring libkernel.so."""

import ctypes

LENGTH = 1 << 21


def build(config):
    add_scaled = ctypes.CDLL("libkernel.so").add_scaled
    add_scaled.argtypes = (ctypes.c_size_t, ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p)
    add_scaled.restype = None
    x, y = (ctypes.c_float * LENGTH)(), (ctypes.c_float * LENGTH)()
    return lambda: add_scaled(LENGTH, 2.0, x, y)
