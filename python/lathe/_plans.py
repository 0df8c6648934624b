"""One call: the caller's tensors as the library's memory, and a plan that runs on them."""

from typing import TypeAlias

import numpy as np

from . import _core, _cuda
from ._arrays import (
    FLOAT32,
    TYPE_NAMES,
    Array,
    Quantized,
    SupportsDLPack,
    as_array,
    channels_to_last,
    channels_to_second,
    contiguous,
    empty,
    type_name,
)
from ._cuda import TorchTensor, is_cuda
from ._devices import Device, Tensor, as_device
from ._problems import Convolution, Filter, Input, Operation, Options, Problem

Operand: TypeAlias = SupportsDLPack | Tensor
Memory: TypeAlias = _core.Buffer | Array
Result: TypeAlias = Array | Tensor | TorchTensor

DTYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}


def device_for(operand: object, named: Device | str | None) -> Device:
    """The one that is named, or else where the operand is."""
    if named is None and isinstance(operand, Tensor):
        return operand.device
    return as_device(_cuda.device_name(operand) if named is None and is_cuda(operand) else named)


def on_host(name: str, value: Operand) -> Array:
    if is_cuda(value):
        value = value.cpu()
    return value.numpy() if isinstance(value, Tensor) else contiguous(as_array(name, value))


def read_input(operation: Operation, x: Operand, residual: Operand | None) -> tuple[Input, Memory | TorchTensor]:
    has_residual = residual is not None
    if isinstance(x, Tensor):
        return Input(x.shape, TYPE_NAMES[x.dtype], False, has_residual), x._buffer
    if is_cuda(x):
        may_be_turned = not x.is_contiguous() and isinstance(operation, Convolution) and x.ndim > 2
        channels_last = may_be_turned and x.movedim(1, -1).is_contiguous()
        source = Input(tuple(x.shape), _cuda.type_name("x", x), channels_last, has_residual)
        return source, _cuda.in_memory_order(x, channels_last)
    array = as_array("x", x)
    shape, channels_last = array.shape, False
    if not array.flags.c_contiguous and isinstance(operation, Convolution) and array.ndim > 2:
        turned = channels_to_last(array)
        if turned.flags.c_contiguous:
            array, channels_last = turned, True
    return Input(shape, type_name("x", array.dtype), channels_last, has_residual), contiguous(array)


def read_filter(w: Operand | Quantized, bias: Operand | None) -> tuple[Filter, Array | Tensor, Array | None]:
    bias_shape = bias_array = None
    if bias is not None:
        bias_array = on_host("bias", bias)
        if type_name("bias", bias_array.dtype) != "f32":
            bias_array = bias_array.astype(FLOAT32)
        bias_shape = bias_array.shape
    if isinstance(w, Quantized):
        return Filter(w.shape, w.type, bias_shape, None if w.nibbles == "k" else w.nibbles), w.data, bias_array
    values = w if isinstance(w, Tensor) else on_host("w", w)
    return Filter(values.shape, type_name("w", values.dtype), bias_shape), values, bias_array


def read_filter_in_place(x: TorchTensor, w: object, bias: object) -> tuple[Filter, TorchTensor, TorchTensor | None]:
    values = _cuda.in_memory_order(_cuda.beside(x, "w", w), False)
    kernel = Filter(tuple(values.shape), _cuda.type_name("w", values), None)
    if bias is None:
        return kernel, values, None
    bias_values = _cuda.in_memory_order(_cuda.beside(x, "bias", bias), False)
    _cuda.type_name("bias", bias_values)
    return kernel._replace(bias_shape=tuple(bias_values.shape)), values, bias_values.float()


class Plan:
    def __init__(
        self, device: _core.Device, problem: Problem, x: Input, options: Options, weights: _core.Weights | None = None
    ) -> None:
        if options.effort not in ("estimate", "measure"):
            raise ValueError(f"effort={options.effort}: must be one of estimate, measure")
        self.problem = problem
        self.channels_last = x.channels_last
        self.y_dtype = DTYPES[problem.y_type]
        self.handle = _core.Plan(device, problem.text, options.effort == "measure", weights)

    def _read_residual(self, residual: Operand) -> Memory:
        value = residual if isinstance(residual, Tensor) else as_array("residual", residual)
        shape = self.problem.y_shape
        if self.channels_last:
            shape = (shape[0], shape[-1], *shape[1:-1])
        if value.shape != shape or value.dtype != self.y_dtype:
            raise ValueError(f"residual is {value.shape} {value.dtype}, but y is {shape} {self.y_dtype}")
        if self.channels_last:
            return contiguous(channels_to_last(value.numpy() if isinstance(value, Tensor) else value))
        return value._buffer if isinstance(value, Tensor) else contiguous(value)

    def launch(
        self,
        x: TorchTensor,
        residual: Operand | None,
        weights: _core.Weights | None,
        w: TorchTensor | None = None,
        bias: TorchTensor | None = None,
    ) -> TorchTensor:
        y = _cuda.empty(x, self.problem.y_shape, self.problem.y_type)
        result = y.movedim(-1, 1) if self.channels_last else y
        added = None
        if residual is not None:
            added = _cuda.beside(x, "residual", residual)
            if added.shape != result.shape or _cuda.type_name("residual", added) != self.problem.y_type:
                raise ValueError(
                    f"residual is {tuple(added.shape)} {added.dtype}, but y is {tuple(result.shape)} {y.dtype}"
                )
            added = _cuda.in_memory_order(added, self.channels_last)
        _cuda.launch(self.handle, weights, y, x, added, w, bias)
        return result

    def run(
        self,
        device: Device,
        x: Memory | TorchTensor,
        residual: Operand | None,
        weights: _core.Weights | None,
        w: Memory | None = None,
        bias: Memory | None = None,
    ) -> Result:
        """y is where x is, and in x's layout."""
        if not isinstance(x, (_core.Buffer, np.ndarray)):
            return self.launch(x, residual, weights)
        added = None if residual is None else self._read_residual(residual)
        if isinstance(x, _core.Buffer):
            tensor = Tensor(device, self.problem.y_shape, self.y_dtype)
            self.handle.run(tensor._buffer, x, added, weights, w, bias)
            return tensor
        y = empty(self.problem.y_shape, self.y_dtype)
        self.handle.run(y, x, added, weights, w, bias)
        return channels_to_second(y) if self.channels_last else y
