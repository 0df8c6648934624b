"""From shapes and keyword arguments to the library's problem text. The library judges the values."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np

from . import _core
from ._arrays import Shape, type_name

Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Sizes | Literal["same", "valid"]
Precision: TypeAlias = Literal["fast", "exact"]
DType: TypeAlias = np.dtype[Any] | type | str
Effort: TypeAlias = Literal["estimate", "measure"]

SCALARS = (int, str, float, np.generic)


class Keywords(TypedDict, total=False):
    """What every operation takes. Options has the defaults."""

    precision: Precision
    activation: Literal["none", "relu", "leaky_relu", "silu", "gelu", "tanh"]
    slope: float
    out_dtype: DType | None
    effort: Effort


class Options(NamedTuple):
    precision: str = "fast"
    activation: str = "none"
    slope: float | None = None
    out_dtype: DType | None = None
    effort: str = "estimate"


class Filter(NamedTuple):
    """What the problem needs to know of w and the bias."""

    shape: Shape
    type: str
    bias_shape: Shape | None
    nibbles: str | None = None


class Input(NamedTuple):
    """What the problem needs to know of x and the residual."""

    shape: Shape
    type: str
    channels_last: bool = False
    residual: bool = False


class Problem(NamedTuple):
    text: str
    family: str
    y_shape: Shape  # in memory order
    y_type: str


def _parse(op: str, keys: dict[str, object], filters: int, w: Filter, x: Input, options: Options) -> Problem:
    if w.bias_shape not in (None, (filters,)):
        raise ValueError(f"bias has shape {w.bias_shape}, but w needs {(filters,)}")
    y_type = x.type if options.out_dtype is None else type_name("out_dtype", np.dtype(options.out_dtype))
    keys = keys | {
        "bias": int(w.bias_shape is not None),
        "residual": int(x.residual),
        "act": options.activation,
        "slope": options.slope,
        "x": x.type,
        "w": w.type,
        "y": y_type,
        "precision": options.precision,
    }
    words = (
        f"{key}={'x'.join(map(str, value)) if isinstance(value, tuple) else value}"
        for key, value in keys.items()
        if value is not None
    )
    return Problem(*_core.parse(" ".join((op, *words))), y_type)


def hashable(sizes: Padding | None) -> Padding | None:
    return sizes if sizes is None or isinstance(sizes, SCALARS) else tuple(sizes)


class Convolution(NamedTuple):
    stride: Padding | None
    padding: Padding | None
    padding_end: Padding | None
    dilation: Padding | None
    groups: int
    padding_mode: str = "zeros"
    output_padding: Padding | None = None
    transposed: bool = False

    def _pads(self, kernel: Shape) -> tuple[object, object]:
        if not isinstance(self.padding, str) or self.transposed or self.padding not in ("same", "valid"):
            return self.padding, self.padding_end
        if self.padding_end is not None:
            raise ValueError(f"padding={self.padding!r} leaves no room for padding_end")
        if self.padding == "valid":
            return 0, 0
        if np.any(np.array(self.stride) != 1):
            raise ValueError(f"padding='same' needs a stride of 1, not {self.stride}")
        total = np.array(self.dilation) * (np.array(kernel) - 1)
        return tuple(total // 2), tuple(total - total // 2)

    def problem(self, w: Filter, x: Input, options: Options) -> Problem:
        if len(x.shape) != len(w.shape) or not 3 <= len(x.shape) <= 5:
            raise ValueError(f"x has shape {x.shape} and w {w.shape}: each must have two axes, and then one to three")
        whole, grouped = w.shape[0], w.shape[1] * self.groups
        channels, filters = (whole, grouped) if self.transposed else (grouped, whole)
        if self.groups > 0 and x.shape[1] != channels:
            raise ValueError(f"x has {x.shape[1]} channels, but w {w.shape} with groups={self.groups} needs {channels}")
        pad, pad_end = self._pads(w.shape[2:])
        keys: dict[str, object] = {
            "groups": self.groups,
            "n": x.shape[0],
            "c": channels,
            "k": filters,
            "in": x.shape[2:],
            "kernel": w.shape[2:],
            "stride": self.stride,
            "pad": pad,
            "pad_end": pad_end,
            "dilation": self.dilation,
            "output_pad": self.output_padding,
            "pad_mode": self.padding_mode,
            "layout": "channels_last" if x.channels_last else "planar",
        }
        return _parse("conv_transpose" if self.transposed else "conv", keys, filters, w, x, options)


def convolution(
    stride: Sizes, padding: Padding, padding_end: Sizes | None, dilation: Sizes, groups: int, padding_mode: str
) -> Convolution:
    return Convolution(
        hashable(stride), hashable(padding), hashable(padding_end), hashable(dilation), groups, padding_mode
    )


def transposed_convolution(
    stride: Sizes, padding: Sizes, padding_end: Sizes | None, dilation: Sizes, groups: int, output_padding: Sizes
) -> Convolution:
    sizes = hashable(stride), hashable(padding), hashable(padding_end), hashable(dilation)
    return Convolution(*sizes, groups, "zeros", hashable(output_padding), transposed=True)


class Product(NamedTuple):
    packed: bool

    def problem(self, w: Filter, x: Input, options: Options) -> Problem:
        if len(w.shape) not in (2, 3):
            raise ValueError(f"w has shape {w.shape}: must be [m, k] or [batch, m, k]")
        batch, (m, k) = w.shape[:-2], w.shape[-2:]
        if len(x.shape) <= len(batch) or x.shape[: len(batch)] != batch or x.shape[-1] != k:
            raise ValueError(
                f"x has shape {x.shape}, but w {w.shape} needs [{', '.join(map(str, (*batch, '...', k)))}]"
            )
        n = math.prod(x.shape[len(batch) : -1])
        keys: dict[str, object] = {"m": m, "n": n, "k": k, "batch": math.prod(batch), "nibbles": w.nibbles}
        problem = _parse("matmul", keys | {"packed": int(self.packed)}, m, w, x, options)
        return problem._replace(y_shape=(*x.shape[:-1], m))


Operation: TypeAlias = Convolution | Product
