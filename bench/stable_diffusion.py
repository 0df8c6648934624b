#!/usr/bin/env python3
"""Times an unmodified stable-diffusion.cpp with and without the plug-in, and compares its images with PyTorch's in f32.

Each side counts at its best over the settings that bear on the case. A time is taken between two lines of the log, so
all that the application does for an image is in it. Needs PyTorch and Pillow.
"""

import argparse
import itertools
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from image_models import Weights, esrgan, safetensors_header, taesd, vae
from PIL import Image

SEED = 42
UPSCALED_SAMPLE = 128  # one tile, since blending tiles is no part of the model


@dataclass(frozen=True)
class Model:
    forward: Callable[[Weights, torch.Tensor], torch.Tensor]
    flag: str
    module: str
    settings: Sequence[Sequence[str]]  # one is taken from each
    starts: str  # what the log says before it works on an image
    ends: str


DECODES = ("decoding|decoded, taking", "decoded, taking")
MODELS = {
    "vae": Model(vae, "--vae", "vae", [("", "--vae-conv-direct"), ("", "--fa")], *DECODES),
    "taesd": Model(taesd, "--taesd", "vae", [("", "--vae-conv-direct")], *DECODES),
    "esrgan": Model(
        esrgan,
        "--upscale-model",
        "upscaler",
        [("", "--diffusion-conv-direct"), ("", "--upscale-tile-size 512")],
        "upscaling from",
        "upscaled, taking",
    ),
}


class Application:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder
        self.files = {name: getattr(options, name) or self.generated(name) for name in MODELS}
        self.checkpoint = self.folder / "blank.safetensors"
        if not self.checkpoint.exists():
            self.write_blank_checkpoint()

    def generated(self, name: str) -> Path:
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            weights = Weights()
            MODELS[name].forward(weights, torch.zeros(1, 3 if name == "esrgan" else 4, 2, 2))
            weights.save(path)
        return path

    def write_blank_checkpoint(self) -> None:
        """The application wants encoders and a UNet too. It names the tensors that it lacks, and then their shapes."""
        shapes = {
            "cond_stage_model.transformer.text_model.embeddings.token_embedding.weight": [49408, 768],
            "model.diffusion_model.input_blocks.0.0.weight": [320, 4, 3, 3],
            "model.diffusion_model.output_blocks.7.1.norm.weight": [320],
        }
        for rounds_left in (2, 1, 0):
            header, size = safetensors_header(shapes)
            self.checkpoint.write_bytes(header)
            os.truncate(self.checkpoint, len(header) + size)
            for decoder in ("vae", "taesd") if rounds_left else ():
                log = subprocess.run(self.command(decoder, 64, "cpu", ""), capture_output=True, text=True).stderr
                shapes |= {name: [1] for name in re.findall(r"'(.*)' not in model", log)}
                shapes |= {
                    name: json.loads(shape)[::-1]
                    for name, shape in re.findall(r"'(.*)' has wrong shape.*expected (.*)", log)
                }

    def command(self, name: str, size: int, device: str, setting: str) -> list[str]:
        """With one sigma there are no steps, and the latent is the seed's noise."""
        model = MODELS[name]
        words = [
            self.options.sd_cli,
            "-m",
            self.checkpoint,
            model.flag,
            self.files[name],
            "-p",
            "a",
            "--cfg-scale",
            1,
            "--sigmas",
            1,
        ]
        words += ["--rng", "cpu", "--seed", SEED, "-W", size, "-H", size, "-t", self.options.threads]
        words += ["--backend", f"all={self.options.stock},te=cpu,diffusion=cpu,{model.module}={device}"]
        words += ["--taesd", self.files["taesd"]] if name == "esrgan" else []
        return [str(word) for word in words] + shlex.split(setting)

    def environment(self, device: str) -> dict[str, str]:
        plugin = {"GGML_BACKEND_PATH": str(self.options.plugin)} if device.startswith("Lathe") else {}
        return os.environ | {"OMP_NUM_THREADS": str(self.options.threads)} | plugin

    def seconds(self, name: str, size: int, device: str, setting: str) -> list[float]:
        """For each image of one process."""
        images, model = self.options.images, MODELS[name]
        command = [*self.command(name, size, device, setting), "-b", str(images), "-o", str(self.folder / "unused.png")]
        times: list[float] = []
        start, log = math.nan, ""
        with subprocess.Popen(
            command, env=self.environment(device), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            for line in process.stdout or ():
                now, log = time.perf_counter(), log + line
                if re.search(model.ends, line):
                    times.append(now - start)
                if re.search(model.starts, line):
                    start = now
                if len(times) == images:
                    process.kill()
                    return times
        raise SystemExit(f"{shlex.join(command)} failed:\n{log[-2000:]}")

    def psnr(self, name: str, size: int, device: str, setting: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            given, made = Path(folder, "given.png"), Path(folder, "made.png")
            command = [*self.command(name, size, device, setting), "-o", str(made)]
            generator = torch.Generator().manual_seed(SEED)
            x = torch.randn(1, 4, size // 8, size // 8, generator=generator)
            if name == "esrgan":
                x = torch.nn.functional.interpolate(
                    torch.rand(1, 3, 16, 16, generator=generator), UPSCALED_SAMPLE, mode="bilinear"
                )
                x = to_bytes(x) / 255
                Image.fromarray(to_bytes(x)[0].permute(1, 2, 0).byte().numpy()).save(given)
                command += ["-M", "upscale", "-i", str(given), "-W", str(UPSCALED_SAMPLE), "-H", str(UPSCALED_SAMPLE)]
            subprocess.run(command, env=self.environment(device), capture_output=True, check=True)
            image = torch.from_numpy(np.array(Image.open(made))).permute(2, 0, 1)
        answer = MODELS[name].forward(Weights(self.files[name]), x.to("cuda" if torch.cuda.is_available() else "cpu"))
        error = float((to_bytes(answer).cpu() - image).square().mean())
        return 10 * math.log10(255**2 / error) if error else math.inf


def to_bytes(image: torch.Tensor) -> torch.Tensor:
    return (255 * image.clamp(0, 1)).round()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="+",
        metavar="MODEL:SIZE",
        help="as in vae:512, taesd:512 or esrgan:128, whose size is its input's",
    )
    parser.add_argument("--sd-cli", type=Path, required=True, help="of a build with GGML_BACKEND_DL")
    parser.add_argument("--plugin", type=Path, default="build/libggml-lathe.so")
    parser.add_argument("--folder", type=Path, default="build/image-models", help="for generated files")
    parser.add_argument("--stock", default="CPU", help="the device to compare with, such as Vulkan0")
    parser.add_argument("--lathe", default="LatheCPU", help="the plug-in's device, such as Lathe0")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--images", type=int, default=5, help="of one process; the first also loads the weights")
    parser.add_argument("--skip", default="$^", help="leaves out the 'DEVICE SETTING' that match this expression")
    for name in MODELS:
        parser.add_argument(f"--{name}", type=Path, help="real weights; without them they are generated")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.backends.cudnn.allow_tf32 = False
    application = Application(options)

    cases = [(name, int(size)) for name, size in (case.split(":") for case in options.cases)]
    runs = [
        (name, size, device, setting)
        for name, size in cases
        for device in (options.stock, options.lathe)
        for setting in (" ".join(words).strip() for words in itertools.product(*MODELS[name].settings))
        if not re.search(options.skip, f"{device} {setting}") and (size > UPSCALED_SAMPLE or "tile" not in setting)
    ]
    # This also leaves kernels compiled and verified, as they are from a user's second run on.
    checked = [run for run in runs if run[2] == options.lathe or options.stock != "CPU"]
    with ThreadPoolExecutor(1 + options.threads // 4) as pool:
        psnr = dict(zip(checked, pool.map(lambda run: application.psnr(*run), checked), strict=True))

    print("| case | device | setting | first image, ms | later ones, ms | PSNR, dB |\n|---|---|---|---:|---:|---:|")
    best: dict[tuple[str, int, str], float] = {}
    for run in runs:
        first, *later = application.seconds(*run)
        typical = statistics.median(later or [first])
        best[run[:3]] = min(typical, best.get(run[:3], math.inf))
        quality = f"{psnr[run]:.1f}" if run in psnr else ""
        print(
            f"| {run[0]}:{run[1]} | {run[2]} | {run[3]} | {1e3 * first:.0f} | {1e3 * typical:.1f} | {quality} |",
            flush=True,
        )
    for name, size in cases:
        print(f"{name}:{size}: {best[name, size, options.stock] / best[name, size, options.lathe]:.2f} times as fast")


if __name__ == "__main__":
    main()
