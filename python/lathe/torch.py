"""Lathe's convolutions and linear layers inside a PyTorch model, for inference."""

import contextlib
import threading
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize

from . import Conv, ConvTranspose, Device, Layer, matmul
from ._arrays import BFLOAT16
from ._problems import Effort, Precision, Sizes

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Linear",
    "accelerate",
]

Model = TypeVar("Model", bound=nn.Module)

TYPES = (torch.float32, torch.float16, torch.bfloat16)
PLAIN = (torch.Tensor, nn.Parameter)
FEWEST_PRODUCTS = 1 << 22  # of a linear layer; with fewer, the call would cost more than it saves


class Settings(NamedTuple):
    device: str = "cpu"
    precision: Precision = "fast"
    effort: Effort = "estimate"


def _place(tensor: torch.Tensor) -> tuple[object, ...]:
    address = torch._C._data_address(tensor)  # type: ignore[attr-defined]
    return address, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


class Snapshot:
    """The values that a parameter had when it was packed.

    A version counter would miss writes through `.data` and by fused optimisers. A copy-on-write clone misses none:
    while the parameter is still at the clone's address, nothing has written to it.
    """

    _cloning = threading.Lock()  # the first such clone of a tensor changes its storage

    def __init__(self, tensor: torch.Tensor) -> None:
        # Memory that is shared with NumPy or a file is not resizable. Shared memory can change behind PyTorch's back.
        shared = tensor.is_cpu and (tensor.is_shared() or tensor.is_pinned())  # every CUDA tensor says that it is
        private = tensor.untyped_storage().resizable() and not shared
        with self._cloning:
            self.values = torch._lazy_clone(tensor.detach()) if private else tensor.detach().clone()
        self.place = _place(self.values)

    def matches(self, tensor: torch.Tensor) -> bool:
        if _place(tensor) == self.place:
            return True
        if (tensor.dtype, tensor.device) != (self.values.dtype, self.values.device) or not torch.equal(
            tensor, self.values
        ):
            return False
        fresh = Snapshot(tensor) if isinstance(tensor, nn.Parameter) else self
        self.values, self.place = fresh.values, fresh.place
        return True


class Packed(NamedTuple):
    layer: Layer
    arguments: tuple[object, ...]
    snapshots: list[Snapshot]

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying or pickling gives None, so that a copy of the module packs its own weights."""
        return type(None), ()


def _is_plain_inference(tensors: list[torch.Tensor]) -> bool:
    """Whether values are all that is wanted: no gradient, tangent, trace, batching or cast would be lost."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        return False
    if type(tensors[0]) not in PLAIN or not (tensors[0].is_cpu or tensors[0].is_cuda):
        return False
    device = tensors[0].device
    if torch.is_autocast_enabled(device.type) or torch._C._are_functorch_transforms_active():
        return False
    for tensor in tensors:
        if type(tensor) not in PLAIN or tensor.device != device or tensor.layout != torch.strided or tensor.is_nested:
            return False
        if tensor.dtype not in TYPES or tensor.dtype != tensors[0].dtype or tensor.is_neg() or not tensor.numel():
            return False
        if (tensor.requires_grad and torch.is_grad_enabled()) or forward_ad.unpack_dual(tensor).tangent is not None:
            return False
    return True


class _Accelerated(nn.Module):
    _lathe_settings = Settings()

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript cannot call Lathe, and gets PyTorch's own layer with the same parameters."""
        original = next(theirs for theirs, ours in REPLACEMENTS.items() if isinstance(self, ours))
        module: nn.Module = object.__new__(original)
        vars(module).update((name, value) for name, value in vars(self).items() if not name.startswith("_lathe"))
        return module


class _Packing(_Accelerated, nn.modules.conv._ConvNd):
    _lathe_packed: Packed | None = None

    def _layer(self, parameters: list[torch.Tensor], output_padding: Sizes) -> Layer:
        settings, threads = self._lathe_settings, torch.get_num_threads()
        shape = self.stride, self.padding, self.dilation, self.groups, self.padding_mode, output_padding
        arguments = settings, threads, len(parameters), shape
        packed = self._lathe_packed
        if packed and packed.arguments == arguments and all(map(Snapshot.matches, packed.snapshots, parameters)):
            return packed.layer

        # Exporting a parameter itself would count as a write to it.
        values = [parameter.detach().clone() for parameter in parameters]
        common: dict[str, Any] = settings._asdict() | {
            "device": None if values[0].is_cuda else Device(settings.device, threads=threads),
            "w": values[0],
            "bias": values[1] if len(values) > 1 else None,
            "stride": self.stride,
            "padding": self.padding,
            "dilation": self.dilation,
            "groups": self.groups,
        }
        layer = (
            ConvTranspose(**common, output_padding=output_padding)
            if self.transposed
            else Conv(**common, padding_mode=self.padding_mode)
        )
        self._lathe_packed = Packed(layer, arguments, [Snapshot(parameter) for parameter in parameters])
        return layer

    def _infer(
        self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, output_padding: Sizes = 0
    ) -> torch.Tensor | None:
        """None leaves the call to PyTorch."""
        parameters = [weight] if bias is None else [weight, bias]
        if not _is_plain_inference([x, *parameters]):
            return None
        batched = x.ndim != weight.ndim - 1
        try:
            y: Any = self._layer(parameters, output_padding)(x.detach() if batched else x.detach()[None])
        except ValueError:  # PyTorch can do it, or else has its own words for the mistake
            return None
        if not batched:
            y = y[0]
        if isinstance(y, torch.Tensor):
            return y
        return torch.from_numpy(y.view("int16")).view(torch.bfloat16) if y.dtype == BFLOAT16 else torch.from_numpy(y)


class _Conv(_Packing):
    def _conv_forward(self, input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        y = self._infer(input, weight, bias)
        return super()._conv_forward(input, weight, bias) if y is None else y


class _ConvTranspose(_Packing, nn.modules.conv._ConvTransposeNd):
    def forward(self, input: torch.Tensor, output_size: list[int] | None = None) -> torch.Tensor:
        rank = len(self.kernel_size)
        sizes: Any = self.stride, self.padding, self.kernel_size, rank, self.dilation
        output_padding = tuple(self._output_padding(input, output_size, *sizes))
        # Read once: spectral norm takes a step each time that the weight is read.
        weight, bias = self.weight, self.bias
        y = self._infer(input, weight, bias, output_padding)
        if y is None:
            by_pytorch = getattr(nn.functional, f"conv_transpose{rank}d")
            y = by_pytorch(input, weight, bias, self.stride, self.padding, output_padding, self.groups, self.dilation)
        return y


class Conv1d(_Conv, nn.Conv1d): ...


class Conv2d(_Conv, nn.Conv2d): ...


class Conv3d(_Conv, nn.Conv3d): ...


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d): ...


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d): ...


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d): ...


class Linear(_Accelerated, nn.Linear):
    """Reads its weights where they are: they are most of a language model, and a packed copy would double it."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        settings, weight, bias = self._lathe_settings, self.weight, self.bias
        tensors = [input, weight] if bias is None else [input, weight, bias]
        # On a GPU, and in the narrow types, PyTorch's own products are as fast.
        if (
            _is_plain_inference(tensors)
            and (settings.device, input.is_cpu, input.dtype) == ("cpu", True, torch.float32)
            and weight.ndim == 2
            and weight.is_contiguous()
            and input.numel() * len(weight) >= FEWEST_PRODUCTS
        ):
            device = Device(threads=torch.get_num_threads())
            with contextlib.suppress(ValueError):
                x, w, *rest = (tensor.detach() for tensor in tensors)
                y = matmul(x, w, *rest, device=device, precision=settings.precision, effort=settings.effort)
                return torch.from_numpy(y)
        return nn.functional.linear(input, weight, bias)


REPLACEMENTS: dict[type, type[_Accelerated]] = {
    ours.__bases__[1]: ours
    for ours in (Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, Linear)
}


def accelerate(
    model: Model, *, device: str = "cpu", precision: Precision = "fast", effort: Effort = "estimate"
) -> Model:
    """Makes the model's convolutions and linear layers Lathe's, in place. Parameters, hooks and state keys stay.

    Call the model under torch.no_grad() or torch.inference_mode(): a call that needs a gradient is left to PyTorch.
    `device` is for tensors on the host; those on an NVIDIA GPU are computed there.
    """
    name = Device(device).info.name
    # A mistake in the options shows now, and not in the middle of some later call.
    Conv(torch.ones(1, 1, 1), precision=precision, effort=effort).kernel(torch.ones(1, 1, 1))
    for module in model.modules():
        ours = REPLACEMENTS.get(parametrize.type_before_parametrizations(module))
        if ours and parametrize.is_parametrized(module):
            # Such a module has a class of its own that holds the properties, and returns to its base when they go.
            module.__class__ = type(type(module).__name__, (ours,), dict(vars(type(module))))
        elif ours:
            module.__class__ = ours
        if isinstance(module, _Accelerated):
            module._lathe_settings = Settings(name, precision, effort)
    return model
