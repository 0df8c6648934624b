#!/usr/bin/env python3
"""What a cached call costs in the Python package: the whole time of a problem that is too small to count."""

import timeit

import lathe
import lathe.torch
import numpy as np
import torch

x, w, tensor = np.ones((1, 1, 8), np.float32), np.ones((1, 1, 3), np.float32), torch.ones(1, 1, 8)
layer, module = lathe.Conv(w), lathe.torch.accelerate(torch.nn.Conv1d(1, 1, 3))
filters = torch.ones(1, 1, 3)
calls = {
    "a layer, on NumPy": lambda: layer(x),
    "a layer, on a PyTorch tensor": lambda: layer(tensor),
    "lathe.conv, on NumPy": lambda: lathe.conv(x, w),
    "lathe.conv, on PyTorch tensors": lambda: lathe.conv(tensor, filters),
    "a module under accelerate": lambda: module(tensor),
}
with torch.no_grad():
    for name, call in calls.items():
        print(f"{np.median(timeit.repeat(call, number=100, repeat=200)) / 100 * 1e6:5.1f} us  {name}")
