#!/usr/bin/env python3
"""Times a whole decoder of Stable Diffusion 1.5's VAE in PyTorch on a GPU, with and without lathe.torch.accelerate.

It runs in f32 at 512x512, with random weights. PyTorch has TF32 and cuDNN's own tuning.
"""

import copy
import statistics
import sys

import lathe.torch
import torch
from peer_torch import device_us
from torch import nn
from torch.nn import functional

ROUNDS = 9
MOST_DIFFERENCE = 1e-2


def norm(channels: int) -> nn.Module:
    return nn.GroupNorm(32, channels, eps=1e-6)


def activated_conv(channels: int, filters: int) -> list[nn.Module]:
    return [norm(channels), nn.SiLU(), nn.Conv2d(channels, filters, 3, padding=1)]


class Residual(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*activated_conv(channels, filters), *activated_conv(filters, filters))
        self.skip = nn.Identity() if channels == filters else nn.Conv2d(channels, filters, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.add(self.skip(x), self.body(x))


class Attention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = norm(channels)
        self.inward = nn.ModuleList(nn.Conv2d(channels, channels, 1) for _ in "qkv")
        self.outward = nn.Conv2d(channels, channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normal = self.norm(x)
        q, k, v = (conv(normal).flatten(2).mT[:, None].contiguous() for conv in self.inward)
        mixed = functional.scaled_dot_product_attention(q, k, v)[:, 0].mT.reshape(x.shape).contiguous()
        return torch.add(x, self.outward(mixed))


def decoder() -> nn.Module:
    layers = [
        nn.Conv2d(4, 4, 1),
        nn.Conv2d(4, 512, 3, padding=1),
        Residual(512, 512),
        Attention(512),
        Residual(512, 512),
    ]
    for channels, filters in (512, 512), (512, 512), (512, 256), (256, 128):
        layers += [Residual(channels, filters), Residual(filters, filters), Residual(filters, filters)]
        if filters > 128:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(filters, filters, 3, padding=1)]
    return nn.Sequential(*layers, *activated_conv(128, 3))


def main() -> int:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    theirs, latent = decoder().cuda(), torch.randn(1, 4, 64, 64, device="cuda")
    ours = lathe.torch.accelerate(copy.deepcopy(theirs))
    expected = theirs(latent)
    difference = float((ours(latent) - expected).norm() / expected.norm())
    rounds = [(device_us(lambda: theirs(latent)), device_us(lambda: ours(latent))) for _ in range(ROUNDS)]
    pytorch_us, lathe_us = map(statistics.median, zip(*rounds, strict=True))
    print(f"PyTorch {pytorch_us:.0f} us, accelerated {lathe_us:.0f} us: {pytorch_us / lathe_us:.2f}x")
    print(f"the images differ by {difference:.1e} of their size")
    return 0 if difference <= MOST_DIFFERENCE else 1


if __name__ == "__main__":
    sys.exit(main())
