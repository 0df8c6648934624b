#!/usr/bin/env python3
"""Times whole models in PyTorch, with and without lathe.torch.accelerate.

They have random weights. The first call includes planning, verifying and packing. Needs: pip install transformers
"""

import argparse
import copy
import statistics
import sys
from collections.abc import Callable

import lathe.torch
import torch
import transformers
from peer_torch import host_us
from torch import nn

ROUNDS = 9
MOST_DIFFERENCE = 1e-2
IMAGE, SPEECH = (3, 224, 224), 16000 * 5

Build = Callable[[], nn.Module]

# Each with the shape of one input.
MODELS: dict[str, tuple[Build, tuple[int, ...]]] = {
    "resnet50": (lambda: transformers.ResNetModel(transformers.ResNetConfig()), IMAGE),
    "mobilenet2": (lambda: transformers.MobileNetV2Model(transformers.MobileNetV2Config()), IMAGE),
    "regnet": (lambda: transformers.RegNetModel(transformers.RegNetConfig()), IMAGE),
    "convnext": (lambda: transformers.ConvNextModel(transformers.ConvNextConfig()), IMAGE),
    "wav2vec2": (lambda: transformers.Wav2Vec2Model(transformers.Wav2Vec2Config()).feature_extractor, (SPEECH,)),
    "dac": (lambda: transformers.DacModel(transformers.DacConfig()).decoder, (1024, 50)),
}


def random_model(build: Build) -> nn.Module:
    """Transformers starts some models so small that their activations sink into denormals, which are slow."""
    model = build().eval()
    for module in model.modules():
        if isinstance(module, nn.Conv1d | nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
    return model


def race(name: str, theirs: nn.Module, x: torch.Tensor) -> bool:
    """Prints a row, and returns whether the two sides agree."""

    def result(model: nn.Module) -> torch.Tensor:
        y: torch.Tensor = model(x)[0].cpu()  # which waits for a GPU
        return y

    ours = lathe.torch.accelerate(copy.deepcopy(theirs))
    first_us = host_us(lambda: result(ours))
    expected = result(theirs)
    difference = float((result(ours) - expected).norm() / expected.norm())
    rounds = [(host_us(lambda: result(theirs)), host_us(lambda: result(ours))) for _ in range(ROUNDS)]
    pytorch_us, lathe_us = map(statistics.median, zip(*rounds, strict=True))
    times = " | ".join(f"{us / 1e3:.1f}" for us in (pytorch_us, lathe_us, first_us))
    print(f"| {name} | {times} | {pytorch_us / lathe_us:.2f} | {difference:.0e} |", flush=True)
    return difference <= MOST_DIFFERENCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--channels-last", action="store_true", help="for images, and their models' weights")
    given = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    print("| model | PyTorch, ms | accelerated, ms | its first call, ms | ratio | difference |")
    print("|---|---:|---:|---:|---:|---:|")
    all_agree = True
    for name in given.models:
        build, shape = MODELS[name]
        model, x = random_model(build).to(given.device), torch.randn(given.batch, *shape, device=given.device)
        if given.channels_last and shape == IMAGE:
            x = x.contiguous(memory_format=torch.channels_last)
            model = torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)
        all_agree &= race(name, model, x)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
