"""Host memory as the library wants it: of a type that it knows, contiguous and aligned."""

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _core

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT32 = np.dtype(np.float32)
BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
TYPE_NAMES: dict[np.dtype[Any], str] = {FLOAT32: "f32", np.dtype(np.float16): "f16", BFLOAT16: "bf16"}
CACHE_LINE = 64
QUANTIZED_ALIGNMENT = 16


class SupportsDLPack(Protocol):
    @property
    def __dlpack__(self) -> Callable[..., object]: ...


class _Bfloat16AsBits:
    """Passes a DLPack tensor on to NumPy, which would refuse one that says it is bfloat16."""

    def __init__(self, tensor: SupportsDLPack) -> None:
        self.tensor = tensor
        self.relabelled = False

    def __dlpack__(self, **request: object) -> Any:  # noqa: ANN401, as CapsuleType needs Python 3.13
        capsule = self.tensor.__dlpack__(**request)
        self.relabelled = _core.relabel_bfloat16(capsule)
        return capsule


def type_name(name: str, dtype: np.dtype[Any]) -> str:
    if dtype not in TYPE_NAMES:
        raise ValueError(f"{name} is {dtype}: must be float32, float16 or bfloat16")
    return TYPE_NAMES[dtype]


def as_array(name: str, value: SupportsDLPack) -> Array:
    """A view of the value's own memory."""
    if isinstance(value, np.ndarray):
        return value
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name} is a {type(value).__name__}: must be a NumPy array or a DLPack tensor")
    exporter = _Bfloat16AsBits(value)
    try:
        array: Array = np.from_dlpack(exporter)
    except (BufferError, RuntimeError) as error:
        raise ValueError(f"{name}: {error}") from error
    return array.view(BFLOAT16) if exporter.relabelled else array


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Starts on a cache line, which NumPy's own arrays need not, so that no vector straddles two."""
    room = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -_core.address(room) % CACHE_LINE)


def copy(array: Array) -> Array:
    result = empty(array.shape, array.dtype)
    result[...] = array
    return result


def contiguous(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else copy(array)


def channels_to_last(array: Array) -> Array:
    return array.transpose(0, *range(2, array.ndim), 1)


def channels_to_second(array: Array) -> Array:
    return array.transpose(0, -1, *range(1, array.ndim - 1))


class Quantized:
    """A matmul's weights [m, k] as the bytes of a GGUF type such as "q4_0", or of "int4". The bytes are not copied."""

    def __init__(
        self, raw_bytes: Array | bytes | bytearray | memoryview, type: str, shape: Shape, *, nibbles: str = "k"
    ) -> None:
        if not isinstance(raw_bytes, np.ndarray):
            raw_bytes = np.frombuffer(raw_bytes, np.uint8)
        data = contiguous(raw_bytes).reshape(-1).view(np.uint8)
        self.data: Array = copy(data) if _core.address(data) % QUANTIZED_ALIGNMENT else data
        self.type = type
        self.shape = tuple(shape)
        self.nibbles = nibbles

    def __repr__(self) -> str:
        return f"lathe.Quantized(<{self.data.size} bytes>, {self.type!r}, {self.shape})"
