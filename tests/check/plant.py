"""A plug-in that makes the layer named by PLANT wrong by 1%, as a bad kernel would."""

import os

import torch


def _plant(model, _inputs):
    handle.remove()  # the first module to be called is the model
    model.get_submodule(os.environ["PLANT"]).register_forward_hook(lambda _, __, output: output * 1.01)


handle = torch.nn.modules.module.register_module_forward_pre_hook(_plant)
