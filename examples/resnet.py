"""Classifies photographs with ResNet-18, in eager PyTorch and under lathe.torch.accelerate, and times both.

Needs: pip install timm scikit-image
"""

import argparse
import copy
import statistics
import sys
import time

import lathe.torch
import skimage.data
import timm
import torch
from PIL import Image

FORMATS = {"planar": torch.contiguous_format, "channels last": torch.channels_last}


def median_milliseconds(runs: dict[tuple[str, str], tuple[torch.nn.Module, torch.Tensor]]) -> dict[tuple, float]:
    """The models take turns, so that a busy moment slows them all."""
    times = {key: [] for key in runs}
    for _ in range(20):
        for key, (model, image) in runs.items():
            model(image)
            for _ in range(5):
                start = time.perf_counter()
                model(image)
                times[key].append(time.perf_counter() - start)
    return {key: 1e3 * statistics.median(seconds) for key, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", nargs="*", help="default: four that come with scikit-image")
    parser.add_argument("--model", default="hf_hub:timm/resnet18.a1_in1k")
    parser.add_argument("--effort", choices=["estimate", "measure"], default="estimate")
    given = parser.parse_args()

    model = timm.create_model(given.model, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photographs = {path: Image.open(path) for path in given.photographs} or {
        name: Image.fromarray(getattr(skimage.data, name)()) for name in ("chelsea", "coffee", "rocket", "astronaut")
    }
    images = {name: prepare(photograph.convert("RGB"))[None] for name, photograph in photographs.items()}
    labels = timm.data.ImageNetInfo()

    runs, all_agree = {}, True
    with torch.no_grad():
        for format_name, memory_format in FORMATS.items():
            eager = copy.deepcopy(model).to(memory_format=memory_format)
            fast = lathe.torch.accelerate(copy.deepcopy(eager), effort=given.effort)
            for name, image in images.items():
                x = image.contiguous(memory_format=memory_format)
                expected, top_five = (network(x)[0].topk(5).indices.tolist() for network in (eager, fast))
                all_agree &= top_five == expected
                verdict = "same top five" if top_five == expected else f"DIFFERS from {expected}"
                print(f"{name}, {format_name}: {verdict}: {top_five}, {labels.index_to_description(top_five[0])}")
            runs |= {("PyTorch", format_name): (eager, x), ("Lathe", format_name): (fast, x)}
        times = median_milliseconds(runs)

    for (side, format_name), milliseconds in times.items():
        print(f"{side:8} {format_name:14} {milliseconds:7.2f} ms")
    best = {side: min(times[side, format_name] for format_name in FORMATS) for side in ("PyTorch", "Lathe")}
    print(f"{best['PyTorch'] / best['Lathe']:.2f}x, each in its better format, on {torch.get_num_threads()} threads")
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main()
