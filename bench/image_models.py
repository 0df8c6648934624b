"""The models that stable_diffusion.py times, in PyTorch and f32: the answer that its images are compared with.

A model asks for each tensor by name. One that is missing is generated, so running a model once makes its file.
"""

import json
import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional


def safetensors_header(shapes: Mapping[str, Sequence[int]]) -> tuple[bytes, int]:
    """The start of a file of f32 tensors, and the size of the rest."""
    entries, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        entries[name] = {"dtype": "F32", "shape": list(shape), "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text, end


class Weights:
    def __init__(self, path: Path | None = None) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.generator = None if path else torch.Generator().manual_seed(1)
        if not path:
            return
        data = bytearray(path.read_bytes())
        start = 8 + struct.unpack_from("<Q", data)[0]
        for name, entry in json.loads(data[8:start]).items():
            if name != "__metadata__":
                kind = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}[entry["dtype"]]
                first, end = entry["data_offsets"]
                values = torch.frombuffer(data[start + first : start + end], dtype=kind)
                self.tensors[name] = values.float().reshape(entry["shape"])

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(safetensors_header({name: tensor.shape for name, tensor in self.tensors.items()})[0])
            for tensor in self.tensors.values():
                file.write(tensor.numpy().tobytes())

    def get(self, name: str, shape: Sequence[int], mean: float, deviation: float) -> Tensor:
        if self.generator and name not in self.tensors:
            self.tensors[name] = mean + deviation * torch.randn(shape, generator=self.generator)
        return self.tensors[name].reshape(shape)

    def conv(
        self, name: str, x: Tensor, filters: int, taps: int = 3, *, gain: float = 1, bias: float | None = 0
    ) -> Tensor:
        """`gain` and `bias` shape generated weights only, and keep the picture away from black and white."""
        w = self.get(f"{name}.weight", (filters, x.shape[1], taps, taps), 0, gain / math.sqrt(x.shape[1]) / taps)
        b = None if bias is None else self.get(f"{name}.bias", (filters,), bias, 0.05).to(x.device)
        return functional.conv2d(x, w.to(x.device), b, padding=taps // 2)

    def norm(self, name: str, x: Tensor) -> Tensor:
        w, b = self.get(f"{name}.weight", x.shape[1:2], 1, 0.1), self.get(f"{name}.bias", x.shape[1:2], 0, 0.1)
        return functional.group_norm(x, 32, w.to(x.device), b.to(x.device), eps=1e-6)


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2)


def vae(weights: Weights, latent: Tensor) -> Tensor:
    """Stable Diffusion 1.5's decoder, with the names of Diffusers."""

    def resnet(name: str, x: Tensor, filters: int) -> Tensor:
        h = x
        for i in (1, 2):
            h = weights.conv(f"{name}.conv{i}", functional.silu(weights.norm(f"{name}.norm{i}", h)), filters)
        return h + (x if x.shape[1] == filters else weights.conv(f"{name}.conv_shortcut", x, filters, 1))

    def attention(name: str, x: Tensor) -> Tensor:
        h = weights.norm(f"{name}.group_norm", x)
        q, k, v = (weights.conv(f"{name}.{part}", h, 512, 1).flatten(2) for part in ("query", "key", "value"))
        mixed = v @ torch.softmax(q.mT @ k / math.sqrt(512), dim=-1).mT
        return x + weights.conv(f"{name}.proj_attn", mixed.reshape(x.shape), 512, 1)

    x = weights.conv("decoder.conv_in", weights.conv("post_quant_conv", latent / 0.18215, 4, 1), 512)
    x = attention("decoder.mid_block.attentions.0", resnet("decoder.mid_block.resnets.0", x, 512))
    x = resnet("decoder.mid_block.resnets.1", x, 512)
    for level, filters in enumerate((512, 512, 256, 128)):
        for block in range(3):
            x = resnet(f"decoder.up_blocks.{level}.resnets.{block}", x, filters)
        if level < 3:
            x = weights.conv(f"decoder.up_blocks.{level}.upsamplers.0.conv", doubled(x), filters)
    return (weights.conv("decoder.conv_out", functional.silu(weights.norm("decoder.conv_norm_out", x)), 3) + 1) / 2


def taesd(weights: Weights, latent: Tensor) -> Tensor:
    def block(name: str, x: Tensor) -> Tensor:
        h = weights.conv(f"{name}.conv.2", weights.conv(f"{name}.conv.0", x, 64).relu(), 64).relu()
        return (weights.conv(f"{name}.conv.4", h, 64) + x).relu()

    x = weights.conv("decoder.layers.0", 3 * (latent / 3).tanh(), 64).relu()
    for layer in (2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14, 16, 17):
        name = f"decoder.layers.{layer}"
        x = weights.conv(name, doubled(x), 64, bias=None) if layer % 5 == 1 else block(name, x)
    return weights.conv("decoder.layers.18", x, 3, gain=0.2, bias=0.5)


def esrgan(weights: Weights, image: Tensor) -> Tensor:
    """Real-ESRGAN x4."""

    def layer(name: str, x: Tensor, filters: int) -> Tensor:
        return functional.leaky_relu(weights.conv(name, x, filters), 0.2)

    def dense(name: str, x: Tensor) -> Tensor:
        stack = x
        for i in range(1, 5):
            stack = torch.cat([stack, layer(f"{name}.conv{i}", stack, 32)], dim=1)
        return x + 0.2 * weights.conv(f"{name}.conv5", stack, 64)

    first = x = weights.conv("conv_first", image, 64)
    for block in range(23):
        x = x + 0.2 * dense(f"body.{block}.rdb3", dense(f"body.{block}.rdb2", dense(f"body.{block}.rdb1", x)))
    x = first + weights.conv("conv_body", x, 64, gain=0.01)
    x = layer("conv_hr", layer("conv_up2", doubled(layer("conv_up1", doubled(x), 64)), 64), 64)
    return weights.conv("conv_last", x, 3, bias=0.5)
