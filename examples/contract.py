"""The accuracy contract of docs/accuracy.md for dense weights, with PyTorch in f64 as the reference."""

from collections.abc import Callable

import torch

Linear = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]


def share_of_bound(
    y: torch.Tensor,
    operation: Linear,
    x: torch.Tensor,
    w: torch.Tensor,
    bias: torch.Tensor | None,
    precision: str = "fast",
) -> float:
    """The worst error of y = operation(x, w, bias), over what is allowed for that output. At most 1 is right."""
    x, w, bias = x.double(), w.double(), None if bias is None else bias.double()
    expected = operation(x, w, bias)
    if y.shape != expected.shape:
        raise ValueError(f"y is {y.shape}, not {expected.shape}")
    magnitudes = operation(x.abs(), w.abs(), None if bias is None else bias.abs())
    terms = operation(torch.ones_like(x), torch.ones_like(w), None)
    bound = (terms + 8) * 2**-23 * magnitudes
    if precision == "fast":
        # The weights that meet an output are at most those of its channel, so this is never looser than promised.
        largest = x.abs().amax(tuple(range(1, x.ndim)), keepdim=True)
        bound += 2**-9 * magnitudes + 2**-16 * operation(largest.expand_as(x), w.abs(), None)
    kind = torch.finfo(y.dtype)
    ulp = kind.eps * 2 ** expected.abs().clamp(min=kind.smallest_normal).log2().floor()
    return ((y.double() - expected).abs() / (1.13 * bound + ulp)).nan_to_num(torch.inf).max().item()
