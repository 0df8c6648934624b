"""Devices, and tensors that stay on them."""

import atexit
import functools
import math
import os
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, Shape, SupportsDLPack, as_array, contiguous, empty, type_name


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    description: str
    driver: str
    software: bool
    features: list[str]
    cores: int
    memory_bytes: int


def devices() -> list[DeviceInfo]:
    """What this machine offers, the CPU first."""
    return [DeviceInfo(**fields) for fields in _core.devices()]


def _use_wisdom(device: _core.Device) -> None:
    """Shares the folder of `lathe tune`. One that cannot be used costs only speed."""

    def attempt(action: Callable[[], None]) -> bool:
        try:
            action()
        except _core.UnsupportedError as error:
            warnings.warn(f"lathe: {error}", RuntimeWarning, stacklevel=1)
            return False
        return True

    folder = _core.wisdom_folder()
    if folder and attempt(functools.partial(device.attach_wisdom, os.fsencode(folder))):
        atexit.register(attempt, device.save_wisdom)


_opened: dict[tuple[str, int], _core.Device] = {}
_opening = threading.Lock()

# A child of fork has none of OpenMP's threads, and GCC's runtime would wait for them for ever.
os.register_at_fork(before=_core.release_threads)


def _open(name: str, threads: int) -> _core.Device:
    with _opening:
        if (name, threads) not in _opened:
            device = _core.Device(name, threads)
            info = device.describe()
            own_name = info["name"], info["cores"]  # "vulkan" and "vulkan:0" must share their tensors
            if own_name not in _opened:
                _use_wisdom(device)
            _opened[name, threads] = _opened.setdefault(own_name, device)
        return _opened[name, threads]


class Device:
    """By name: "cpu", "vulkan:N" or "cuda:N", or with no number the most capable. Each opens once, and stays open."""

    def __init__(self, name: str = "cpu", *, threads: int = 0) -> None:
        self._handle = _open(name, threads)

    @property
    def info(self) -> DeviceInfo:
        return DeviceInfo(**self._handle.describe())

    def upload(self, array: SupportsDLPack) -> "Tensor":
        """Copies an array to the device. An operation on a Tensor gives a Tensor."""
        source = contiguous(as_array("array", array))
        type_name("array", source.dtype)
        tensor = Tensor(self, source.shape, source.dtype)
        tensor._buffer.write(source)
        return tensor

    def __repr__(self) -> str:
        return f"lathe.Device({self.info.name!r})"


_named = functools.cache(Device)


def as_device(device: Device | str | None) -> Device:
    return device if isinstance(device, Device) else _named("cpu" if device is None else device)


class Tensor:
    """A contiguous array on a device, from Device.upload or from an operation."""

    def __init__(self, device: Device, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.device = device
        self.shape = shape
        self.dtype = dtype
        self._buffer = _core.Buffer(device._handle, math.prod(shape) * dtype.itemsize)

    def numpy(self) -> Array:
        """A copy on the host."""
        array = empty(self.shape, self.dtype)
        self._buffer.read(array)
        return array

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a lathe.Tensor reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<lathe.Tensor {self.shape} {self.dtype} on {self.device.info.name}>"
