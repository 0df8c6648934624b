"""Operations that own their weights, and pack them once."""

import contextlib
import threading
from typing import NamedTuple, Unpack, overload

from . import _core
from ._arrays import Array, Quantized, SupportsDLPack, copy
from ._devices import Device, Tensor
from ._plans import Operand, Plan, Result, device_for, read_filter, read_input
from ._problems import (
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

MAX_PLANS = 256


class Kernel(NamedTuple):
    """What a layer runs for one shape of input."""

    problem: str
    solver: str
    config: str
    tuned: bool
    passed_over: str  # a candidate that failed on this device, and how; usually empty


class Layer:
    """Copies w and the bias, and packs them at the first call. Any number of threads may call it at once."""

    def __init__(
        self,
        operation: Operation,
        w: Operand | Quantized,
        bias: Operand | None,
        device: Device | str | None,
        options: Options,
    ) -> None:
        self.device = device_for(w, device)
        self._operation = operation
        self._options = options
        self._filter, values, bias_values = read_filter(w, bias)
        self._w = values.numpy() if isinstance(values, Tensor) else copy(values)
        self._bias = None if bias_values is None else copy(bias_values)
        self._plans: dict[Input, tuple[Plan, _core.Weights]] = {}
        self._packings: dict[tuple[str, str, bool], list[_core.Weights]] = {}
        self._planning = threading.Lock()

    def _make_plan(self, x: Input) -> tuple[Plan, _core.Weights]:
        problem = self._operation.problem(self._filter, x, self._options)
        # Inputs that differ only in size share their weights. Other families, types and layouts have other kernels.
        packings = self._packings.setdefault((problem.family, x.type, x.channels_last), [])
        for weights in packings:
            with contextlib.suppress(_core.UnsupportedError):
                return Plan(self.device._handle, problem, x, self._options, weights), weights
        plan = Plan(self.device._handle, problem, x, self._options)
        packings.append(plan.handle.pack(self._w, self._bias))
        return plan, packings[-1]

    def _plan(self, x: Input) -> tuple[Plan, _core.Weights]:
        with self._planning:
            if x not in self._plans:
                if len(self._plans) >= MAX_PLANS:
                    del self._plans[next(iter(self._plans))]
                self._plans[x] = self._make_plan(x)
            return self._plans[x]

    @overload
    def __call__(self, x: Tensor, residual: Operand | None = None) -> Tensor: ...
    @overload
    def __call__(self, x: SupportsDLPack, residual: Operand | None = None) -> Array: ...
    def __call__(self, x: Operand, residual: Operand | None = None) -> Result:
        """Gives a Tensor if x is one, a PyTorch tensor if x is one on a GPU, and else a NumPy array."""
        source, memory = read_input(self._operation, x, residual)
        plan, weights = self._plans.get(source) or self._plan(source)
        return plan.run(self.device, memory, residual, weights)

    def kernel(self, x: Operand, residual: Operand | None = None) -> Kernel:
        """Gets ready for such an input, and says what will run."""
        plan, _ = self._plan(read_input(self._operation, x, residual)[0])
        return Kernel(plan.problem.text, *plan.handle.describe())


class Conv(Layer):
    """lathe.conv, for any number of inputs."""

    def __init__(
        self,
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
        **options: Unpack[Keywords],
    ) -> None:
        operation = convolution(stride, padding, padding_end, dilation, groups, padding_mode)
        super().__init__(operation, w, bias, device, Options(**options))


class ConvTranspose(Layer):
    """lathe.conv_transpose, for any number of inputs."""

    def __init__(
        self,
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
        **options: Unpack[Keywords],
    ) -> None:
        operation = transposed_convolution(stride, padding, padding_end, dilation, groups, output_padding)
        super().__init__(operation, w, bias, device, Options(**options))


class Matmul(Layer):
    """lathe.matmul, for any number of inputs."""

    def __init__(
        self,
        w: Operand | Quantized,
        bias: Operand | None = None,
        *,
        device: Device | str | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        super().__init__(Product(packed=True), w, bias, device, Options(**options))
