"""Speaks a sentence with a Piper voice, and runs each of its convolutions again in Lathe, on the real activations:
against the accuracy contract on every device, and against ONNX Runtime's time on the CPU.

Needs: pip install piper-tts huggingface_hub onnx torch
"""

import argparse
import functools
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import lathe
import numpy as np
import onnx
import onnxruntime
import piper
import torch
from contract import share_of_bound
from huggingface_hub import hf_hub_download

SENTENCE = "The quick brown fox jumps over the lazy dog, and then it sleeps until the evening comes."
ROUNDS = 15
PAUSE_SECONDS = 0.25  # for the idle threads of one side to stop spinning before the other starts


@dataclass
class Convolution:
    name: str
    transposed: bool
    x: np.ndarray
    w: np.ndarray
    bias: np.ndarray | None
    geometry: dict

    def layer(self, device: lathe.Device, effort: str = "estimate") -> lathe.Layer:
        kind = lathe.ConvTranspose if self.transposed else lathe.Conv
        return kind(self.w, self.bias, **self.geometry, device=device, effort=effort)

    def share_of_bound(self, device: lathe.Device) -> float:
        reference = torch.conv_transpose1d if self.transposed else torch.conv1d
        arrays = self.layer(device)(self.x), self.x, self.w, self.bias
        y, x, w, bias = (None if array is None else torch.tensor(array) for array in arrays)
        return share_of_bound(y, functools.partial(reference, **self.geometry), x, w, bias)


def inputs_for(path: str, sentence: str) -> dict[str, np.ndarray]:
    voice = piper.PiperVoice.load(path)
    ids = voice.phonemes_to_ids([phoneme for part in voice.phonemize(sentence) for phoneme in part])
    # With no noise in the durations, every run has the same sizes.
    scales = np.float32([voice.config.noise_scale, voice.config.length_scale, 0])
    return {"input": np.int64([ids]), "input_lengths": np.int64([len(ids)]), "scales": scales}


def capture(path: str, inputs: dict[str, np.ndarray]) -> list[Convolution]:
    model = onnx.load(path)
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "ConvTranspose")]
    names = sorted({name for node in nodes for name in node.input})
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, onnxruntime.InferenceSession(model.SerializeToString()).run(names, inputs), strict=True))
    convolutions = []
    for node in nodes:
        given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        geometry = {"stride": given["strides"], "dilation": given["dilations"], "groups": given["group"]}
        x, w, bias = [*(values[name] for name in node.input), None][:3]
        transposed = node.op_type == "ConvTranspose"
        convolutions.append(Convolution(node.name, transposed, x, w, bias, geometry | {"padding": given["pads"][0]}))
    return convolutions


def time_both(
    path: str, inputs: dict[str, np.ndarray], convolutions: list[Convolution], cpu: lathe.Device, effort: str
) -> dict[str, tuple[float, float]]:
    """Each convolution's median seconds: by ONNX Runtime's profiler inside the model, and of a call to Lathe."""
    layers = [convolution.layer(cpu, effort) for convolution in convolutions]
    theirs, ours = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu.info.cores
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        # Higher levels would count the activations that they fuse into a convolution's time.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        session = onnxruntime.InferenceSession(path, options)
        for _ in range(ROUNDS):
            time.sleep(PAUSE_SECONDS)
            for _ in range(3):
                session.run(None, inputs)
            time.sleep(PAUSE_SECONDS)
            for convolution, layer in 3 * list(zip(convolutions, layers, strict=True)):
                start = time.perf_counter()
                layer(convolution.x)
                ours[convolution.name].append(time.perf_counter() - start)
        for event in json.loads(Path(session.end_profiling()).read_text()):
            theirs[event["name"].removesuffix("_kernel_time")].append(event["dur"] * 1e-6)
    return {name: (statistics.median(theirs[name]), statistics.median(ours[name])) for name in ours}


def print_times(
    times: dict[str, tuple[float, float]], convolutions: list[Convolution], cpu: lathe.Device, each: bool
) -> None:
    for convolution in convolutions if each else []:
        theirs, ours = times[convolution.name]
        problem = convolution.layer(cpu).kernel(convolution.x).problem
        print(f"ONNX Runtime {theirs * 1e6:6.0f} us, Lathe {ours * 1e6:6.0f} us: {problem}")
    theirs, ours = map(sum, zip(*times.values(), strict=True))
    totals = f"ONNX Runtime {theirs * 1e3:.1f} ms, Lathe {ours * 1e3:.1f} ms"
    print(f"{totals}: {theirs / ours:.2f}x on {cpu.info.cores} threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentence", nargs="?", default=SENTENCE)
    parser.add_argument("--voice", default="en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    parser.add_argument("--device", action="append", help="repeatable; default: all; software Vulkan takes minutes")
    parser.add_argument("--effort", choices=["estimate", "measure"], default="estimate")
    parser.add_argument("--layers", action="store_true", help="print the times of each convolution")
    given = parser.parse_args()

    hf_hub_download("rhasspy/piper-voices", f"{given.voice}.json")
    path = hf_hub_download("rhasspy/piper-voices", given.voice)
    inputs = inputs_for(path, given.sentence)
    convolutions = capture(path, inputs)

    all_right = True
    for device in map(lathe.Device, given.device or [info.name for info in lathe.devices()]):
        shares = [convolution.share_of_bound(device) for convolution in convolutions]
        right = sum(share <= 1 for share in shares)
        all_right &= right == len(shares)
        print(f"{device.info.name}: {right} of {len(shares)} meet the contract; the worst uses {max(shares):.3f} of it")
        if device.info.name == "cpu":
            print_times(time_both(path, inputs, convolutions, device, given.effort), convolutions, device, given.layers)
    sys.exit(0 if all_right else 1)


if __name__ == "__main__":
    main()
