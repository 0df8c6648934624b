"""PyTorch's tensors on an NVIDIA GPU. They are used where they are, on PyTorch's current stream, with no wait.

Whoever has such a tensor has imported PyTorch, so this module need not.
"""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from . import _core
from ._arrays import Shape

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor
else:
    TorchTensor = Any

__all__ = ["TorchTensor"]

Lent: TypeAlias = tuple[int, int]  # an address and a size

TORCH_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
TYPE_NAMES = {f"torch.{theirs}": ours for ours, theirs in TORCH_NAMES.items()}


def is_cuda(value: object) -> TypeGuard[TorchTensor]:
    return getattr(value, "is_cuda", False) is True


def device_name(tensor: TorchTensor) -> str:
    return f"cuda:{tensor.get_device()}"


def type_name(name: str, tensor: TorchTensor) -> str:
    if tensor.requires_grad:
        raise ValueError(f"{name} requires a gradient, which would be lost")
    if str(tensor.dtype) not in TYPE_NAMES:
        raise ValueError(f"{name} is {tensor.dtype}: must be float32, float16 or bfloat16")
    return TYPE_NAMES[str(tensor.dtype)]


def empty(beside: TorchTensor, shape: Shape, type: str) -> TorchTensor:
    return beside.new_empty(shape, dtype=getattr(sys.modules["torch"], TORCH_NAMES[type]))


def in_memory_order(tensor: TorchTensor, channels_last: bool) -> TorchTensor:
    return (tensor.movedim(1, -1) if channels_last else tensor).resolve_neg().contiguous()


def beside(x: TorchTensor, name: str, value: object) -> TorchTensor:
    if not is_cuda(value) or value.get_device() != x.get_device():
        raise ValueError(f"{name} must be a PyTorch tensor on {device_name(x)}, as x is")
    return value


def _lend(tensor: TorchTensor | None) -> Lent:
    return (0, 0) if tensor is None else (tensor.data_ptr(), tensor.nbytes)


def launch(plan: _core.Plan, weights: _core.Weights | None, y: TorchTensor, *inputs: TorchTensor | None) -> None:
    """The inputs are x, the residual, w and the bias. PyTorch reuses memory only for later work on the same stream."""
    size = plan.scratch_bytes()
    scratch = empty(y, (-(-size // 4),), "f32") if size else None
    stream = sys.modules["torch"].cuda.current_stream(y.device).cuda_stream
    plan.launch(stream, weights, *map(_lend, (y, *inputs, scratch)))
