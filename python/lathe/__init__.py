"""Convolution, matmul and quantised mat-vec, proved right on your device and then run at their best speed."""

from ._arrays import Quantized
from ._core import UnsupportedError
from ._core import version as __version__
from ._devices import Device, DeviceInfo, Tensor, devices
from ._functions import conv, conv_transpose, matmul
from ._layers import Conv, ConvTranspose, Kernel, Layer, Matmul

__all__ = [
    "Conv",
    "ConvTranspose",
    "Device",
    "DeviceInfo",
    "Kernel",
    "Layer",
    "Matmul",
    "Quantized",
    "Tensor",
    "UnsupportedError",
    "__version__",
    "conv",
    "conv_transpose",
    "devices",
    "matmul",
]
