"""Operations that read their weights anew on each call, and keep only the plan."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, Unpack, cast, overload

from . import _core
from ._arrays import Array, Quantized, SupportsDLPack
from ._cuda import is_cuda
from ._devices import Device, Tensor
from ._plans import Operand, Plan, Result, device_for, read_filter, read_filter_in_place, read_input
from ._problems import (
    Filter,
    Input,
    Keywords,
    Operation,
    Options,
    Padding,
    Product,
    Sizes,
    convolution,
    transposed_convolution,
)

UNPACKED = Product(packed=False)

Rest = ParamSpec("Rest")


class Function(Protocol[Rest]):
    @overload
    def __call__(self, x: Tensor, *args: Rest.args, **kwargs: Rest.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: SupportsDLPack, *args: Rest.args, **kwargs: Rest.kwargs) -> Array: ...


def _y_is_where_x_is(function: Callable[Concatenate[Operand, Rest], Result]) -> Function[Rest]:
    """Tells type checkers so."""
    return cast(Function[Rest], function)


@functools.lru_cache(maxsize=1024)
def _plan(device: _core.Device, operation: Operation, w: Filter, x: Input, options: Options) -> Plan:
    return Plan(device, operation.problem(w, x, options), x, options)


def _call(
    operation: Operation,
    x: Operand,
    w: Operand | Quantized,
    bias: Operand | None,
    residual: Operand | None,
    device: Device | str | None,
    options: Options,
) -> Result:
    device = device_for(x, device)
    source, x_memory = read_input(operation, x, residual)
    if operation is UNPACKED and is_cuda(x_memory):
        if not isinstance(w, Quantized):
            kernel, *in_place = read_filter_in_place(x_memory, w, bias)
            return _plan(device._handle, operation, kernel, source, options).launch(x_memory, residual, None, *in_place)
        operation = Product(packed=True)  # its bytes are on the host
    kernel, w_values, bias_values = read_filter(w, bias)
    plan = _plan(device._handle, operation, kernel, source, options)
    if operation is UNPACKED:
        w_memory = w_values._buffer if isinstance(w_values, Tensor) else w_values
        return plan.run(device, x_memory, residual, None, w_memory, bias_values)
    weights = plan.handle.pack(w_values.numpy() if isinstance(w_values, Tensor) else w_values, bias_values)
    return plan.run(device, x_memory, residual, weights)


@_y_is_where_x_is
def conv(
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    device: Device | str | None = None,
    padding_end: Sizes | None = None,
    padding_mode: str = "zeros",
    residual: Operand | None = None,
    **options: Unpack[Keywords],
) -> Result:
    """PyTorch's conv1d, conv2d or conv3d of x [n, c, ...] with w [k, c / groups, ...].

    y is on x's GPU, or else a NumPy array. It packs w on every call; Conv does so once.
    """
    operation = convolution(stride, padding, padding_end, dilation, groups, padding_mode)
    return _call(operation, x, w, bias, residual, device, Options(**options))


@_y_is_where_x_is
def conv_transpose(
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    device: Device | str | None = None,
    padding_end: Sizes | None = None,
    residual: Operand | None = None,
    **options: Unpack[Keywords],
) -> Result:
    """PyTorch's conv_transpose1d, 2d or 3d of x [n, c, ...] with w [c, k / groups, ...]."""
    operation = transposed_convolution(stride, padding, padding_end, dilation, groups, output_padding)
    return _call(operation, x, w, bias, residual, device, Options(**options))


@_y_is_where_x_is
def matmul(
    x: Operand,
    w: Operand | Quantized,
    bias: Operand | None = None,
    *,
    device: Device | str | None = None,
    residual: Operand | None = None,
    **options: Unpack[Keywords],
) -> Result:
    """PyTorch's linear: x [..., k] times the transpose of w [m, k]. With w [batch, m, k], x is [batch, ..., k]."""
    return _call(UNPACKED, x, w, bias, residual, device, Options(**options))
