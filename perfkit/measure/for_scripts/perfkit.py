"""Stands for the package `perfkit`, with `region` alone. It runs under any Python from 3.8."""

import importlib
import os

__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))]
region = importlib.import_module("perfkit.worker.regions").region
