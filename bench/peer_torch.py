#!/usr/bin/env python3
"""Times PyTorch on suites: cuDNN, cuBLAS and its int4 kernel on a GPU, oneDNN on a CPU.

Prints suite,case,weights,lowering,us. PyTorch gets every benefit: CUDA graphs, TF32, each layout and number type, and
no bias, except in the lowerings whose names say so.
"""

import argparse
import csv
import functools
import json
import math
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

SAMPLES = 7
BATCH_US = 1000  # as Lathe's batches, so that the launch of a graph weighs as little on both sides
MAX_REPEATS = 256
BLOCK = 32
SIZE_KEYS = {"n", "c", "k", "m", "groups", "in", "kernel", "stride", "pad", "dilation"}
DENSE_TYPES = {"f32": torch.float32, "f16": torch.float16}

Run = Callable[[], object]


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    count: int
    op: str
    keys: dict[str, str]

    @property
    def is_four_bit(self) -> bool:
        return self.keys.get("w") in {"q4_0", "int4"}

    def size(self, key: str) -> int:
        return int(self.keys.get(key, 1))

    def axes(self, key: str, neutral: int) -> list[int]:
        """A 1-D convolution runs as one of height 1, so that it has both layouts."""
        rank = self.keys["in"].count("x") + 1
        sizes = [int(size) for size in self.keys.get(key, str(neutral)).split("x")]
        return [neutral] * (2 - rank) + (sizes * rank if len(sizes) == 1 else sizes)

    @property
    def geometry(self) -> dict[str, Any]:
        """By the names that PyTorch's functions and modules share."""
        return {
            "stride": self.axes("stride", 1),
            "padding": self.axes("pad", 0),
            "dilation": self.axes("dilation", 1),
            "groups": self.size("groups"),
        }

    def image(self, dtype: torch.dtype) -> torch.Tensor:
        return torch.randn(self.size("n"), self.size("c"), *self.axes("in", 1), dtype=dtype)


def read_cases(lathe: str, settings: list[str], suites: list[str]) -> list[Case]:
    """Lathe reads the suites, and gives each problem in its canonical text."""
    command = [lathe, "list", "--format=json", *(f"--set={setting}" for setting in settings), *suites]
    listing = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if listing.returncode:
        sys.exit(listing.returncode)
    cases = []
    for row in json.loads(listing.stdout):
        op, *words = row["problem"].split()
        cases.append(Case(row["suite"], row["case"], row["count"], op, dict(word.split("=") for word in words)))
    return cases


def unimplemented(case: Case, device: str) -> list[str]:
    def is_heeded(key: str, value: str) -> bool:
        if key == "w":
            return value in DENSE_TYPES or (case.is_four_bit and device == "cuda")
        return key == "bias" or key in SIZE_KEYS

    return [f"{key}={value}" for key, value in case.keys.items() if not is_heeded(key, value)]


def median_us(run: Run, device: str) -> float:
    for _ in range(3):
        run()
    if device == "cpu":
        return statistics.median(host_us(run) for _ in range(SAMPLES))
    repeats = min(math.ceil(BATCH_US / graph_us(run, 1)), MAX_REPEATS)
    return graph_us(run, repeats)


def graph_us(run: Run, repeats: int) -> float:
    """torch.cuda.graph would also collect garbage and empty the allocator's cache, which takes far longer."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(repeats):
        run()
    graph.capture_end()
    graph.replay()
    return statistics.median(device_us(graph.replay) for _ in range(SAMPLES)) / repeats


def host_us(run: Run) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e6


def device_us(run: Run) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def conv_lowerings(case: Case, dtype: torch.dtype) -> Iterator[tuple[str, Run]]:
    channels, filters, geometry = case.size("c"), case.size("k"), case.geometry
    forward, x = case.op == "conv", case.image(dtype)
    convolve = functools.partial(getattr(functional, f"{case.op}{x.dim() - 2}d"), **geometry)
    outer, inner = (filters, channels) if forward else (channels, filters)
    w = torch.randn(outer, inner // case.size("groups"), *case.axes("kernel", 1), dtype=dtype) * 0.1
    last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    x_last, w_last = (tensor.contiguous(memory_format=last) for tensor in (x, w))
    yield "planar", lambda: convolve(x, w)
    yield "planar_packed", lambda: convolve(x.contiguous(memory_format=last), w_last).contiguous()
    yield "channels_last", lambda: convolve(x_last, w_last)
    if "bias" not in case.keys:
        return
    bias = torch.randn(filters, dtype=dtype)
    yield "bias_planar", lambda: convolve(x, w, bias)
    yield "bias_channels_last", lambda: convolve(x_last, w_last, bias)
    if forward and x.is_cuda:  # the only call in which PyTorch lets cuDNN add the bias itself
        yield "bias_fused", lambda: torch.cudnn_convolution_relu(x_last, w_last, bias, **geometry)


def accelerated_lowerings(case: Case, dtype: torch.dtype, on: str) -> Iterator[tuple[str, Run]]:
    """Lathe itself as a PyTorch user calls it, so that the comparison shows what that interface costs."""
    import lathe.torch

    if case.op == "matmul":
        x, w = (torch.randn(case.size(rows), case.size("k"), dtype=dtype) * 0.1 for rows in "nm")
        layer = lathe.Matmul(w, device=lathe.Device("cuda" if x.is_cuda else on, threads=torch.get_num_threads()))
        yield "lathe", lambda: layer(x)
        return
    image = case.image(dtype)
    kind = getattr(torch.nn, f"{'Conv' if case.op == 'conv' else 'ConvTranspose'}{image.dim() - 2}d")
    module = kind(case.size("c"), case.size("k"), case.axes("kernel", 1), bias="bias" in case.keys, **case.geometry)
    module = lathe.torch.accelerate(module.to(dtype), device=on)
    yield "lathe", lambda: module(image)


def matmul_lowerings(case: Case, dtype: torch.dtype) -> Iterator[tuple[str, Run]]:
    x, w = (torch.randn(case.size(rows), case.size("k"), dtype=dtype) * 0.1 for rows in "nm")
    yield "blas", lambda: functional.linear(x, w)


def four_bit_layer(case: Case) -> Run:
    m, n, k = (case.size(key) for key in "mnk")
    w = torch._convert_weight_to_int4pack(torch.randint(256, (m, k // 2), dtype=torch.uint8), 8)
    x, scales = torch.randn(n, k, dtype=torch.bfloat16), torch.rand(k // BLOCK, m, 2, dtype=torch.bfloat16)
    return lambda: torch._weight_int4pack_mm(x, w, BLOCK, scales)


def decode_step(cases: list[Case]) -> Run:
    """Each occurrence has weights of its own, and one stream runs them in order."""
    passes = max(case.count for case in cases)
    layers = [four_bit_layer(case) for left in range(passes, 0, -1) for case in cases if case.count >= left]
    return lambda: [layer() for layer in layers]


def case_rows(case: Case, device: str, only: str, lathe_on: str | None) -> Iterator[tuple[str, str, float]]:
    if case.is_four_bit:
        yield "int4", "tinygemm", median_us(four_bit_layer(case), device)
        return
    own = matmul_lowerings if case.op == "matmul" else conv_lowerings
    lowerings = functools.partial(accelerated_lowerings, on=lathe_on) if lathe_on else own
    for weights in DENSE_TYPES if device == "cuda" else ["f32"]:
        for lowering, run in lowerings(case, DENSE_TYPES[weights]):
            if re.search(only, f"{weights} {lowering}"):
                yield weights, lowering, median_us(run, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", metavar="SUITE")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[])
    parser.add_argument("--chain", action="store_true", help="also time each suite as one decode step")
    parser.add_argument("--only", metavar="REGEX", default="", help="only dense rows whose 'weights lowering' matches")
    parser.add_argument("--accelerate", action="store_true", help="dense rows time Lathe's own Python layers instead")
    parser.add_argument("--on", metavar="DEVICE", default="cpu", help="where those layers take tensors of the host")
    parser.add_argument("--lathe", metavar="PROGRAM", default="build/lathe", help="it reads the suites")
    arguments = parser.parse_args()

    suites: dict[str, list[Case]] = {}
    for case in read_cases(arguments.lathe, arguments.set, arguments.suites):
        if words := unimplemented(case, arguments.device):
            parser.error(f"{case.name}: {' '.join(words)} is not implemented")
        if arguments.chain and not case.is_four_bit:
            parser.error(f"{case.name}: --chain is implemented for 4-bit weights only")
        suites.setdefault(case.suite, []).append(case)

    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    if arguments.device == "cuda":
        torch.set_default_device("cuda")  # which slows every call from Python: a graph hides that, but a CPU would not
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["suite", "case", "weights", "lowering", "us"])
    for suite, cases in suites.items():
        for case in cases:
            rows = case_rows(case, arguments.device, arguments.only, arguments.on if arguments.accelerate else None)
            writer.writerows([suite, case.name, *row] for row in rows)
            sys.stdout.flush()
        if arguments.chain:
            writer.writerow([suite, "total", "int4", "chained", median_us(decode_step(cases), arguments.device)])


if __name__ == "__main__":
    main()
