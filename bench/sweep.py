#!/usr/bin/env python3
"""Prints a suite of realistic problems that no kernel was tuned on. One seed always gives the same suite."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

QUANTISED = ("q4_0", "q5_0", "q8_0", "q4_K", "q6_K")
DENSE = ("f32", "f16", "bf16")


@dataclass(frozen=True)
class Problem:
    operation: str
    keys: dict[str, Any]
    flop: float


def spread(random: Random, low: float, high: float) -> int:
    """As likely in each octave."""
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def width(random: Random, low: int, high: int) -> int:
    """A number of channels. Most models keep to round ones, but pruned and concatenated layers do not."""
    unit = random.choice((1, 8, 16, 32, 32, 64))
    return max(unit, spread(random, low, high) // unit * unit)


def batch(random: Random) -> int:
    return random.choice((1, 1, 1, spread(random, 2, 32)))


def image(random: Random, low: int, high: int) -> list[int]:
    height = spread(random, low, high)
    return [height, round(height * random.choice((1, 1, 4 / 3, 16 / 9, 2 / 3)))]


def layer(
    random: Random, c: int, k: int, size: list[int], kernel: int, operation: str = "conv", **more: int
) -> Problem:
    """Padded as models pad: the output is the input over the stride, or for a transposed layer times it."""
    stride, span = more.get("stride", 1), more.get("dilation", 1) * (kernel - 1) + 1
    transposed = operation == "conv_transpose"
    n, pad = batch(random), (span - stride) // 2 if transposed else span // 2
    keys = {"n": n, "c": c, "k": k, "in": "x".join(map(str, size)), "kernel": kernel, "pad": pad, "bias": 1, **more}
    products = math.prod(size) * (kernel / (1 if transposed else stride)) ** len(size)
    return Problem(operation, dict(keys), 2 * n * c * k / more.get("groups", 1) * products)


def dense(random: Random) -> Problem:
    c = width(random, 16, 1280)
    step = random.choice(({}, {}, {}, {"stride": 2}, {"dilation": random.choice((2, 4, 6))}))
    k = random.choice((c, c, 2 * c, width(random, 16, 1280)))
    return layer(random, c, k, image(random, 7, 768), random.choice((3, 3, 3, 3, 5)), "conv", **step)


def pointwise(random: Random) -> Problem:
    return layer(random, width(random, 16, 2048), width(random, 16, 2048), image(random, 7, 384), 1)


def depthwise(random: Random) -> Problem:
    c = width(random, 32, 1536)
    if random.random() < 1 / 3:
        return layer(random, c, c, [spread(random, 100, 30000)], random.choice((3, 7, 15, 31)), groups=c)
    kernel, stride = random.choice((3, 3, 5, 7)), random.choice((1, 1, 2))
    return layer(random, c, c, image(random, 7, 256), kernel, groups=c, stride=stride)


def grouped(random: Random) -> Problem:
    groups = random.choice((2, 4, 8, 32))
    c = groups * random.choice((4, 8, 16, 24, 64))
    return layer(random, c, c, image(random, 7, 128), 3, groups=groups)


def stem(random: Random) -> Problem:
    kernel, stride = random.choice(((3, 1), (3, 2), (7, 2), (4, 4), (16, 16)))
    k = width(random, 16, 1024 if stride > 2 else 128)
    return layer(random, random.choice((1, 3, 3, 4)), k, image(random, 96, 1500), kernel, stride=stride)


def head(random: Random) -> Problem:
    size = random.choice((image(random, 64, 1500), [spread(random, 8000, 500000)]))
    return layer(random, width(random, 16, 256), random.choice((1, 2, 3, 4)), size, random.choice((3, 7)))


def signal(random: Random) -> Problem:
    c, stride = width(random, 16, 1024), random.choice((2, 4, 5, 8))
    size = [spread(random, 50, 400000)]
    if random.random() < 1 / 4:
        return layer(random, c, 2 * c, size, 2 * stride, stride=stride)
    return layer(random, c, c, size, random.choice((3, 5, 7, 11)), dilation=random.choice((1, 1, 3, 5, 9)))


def upsample(random: Random) -> Problem:
    c = width(random, 32, 1024)
    if random.random() < 1 / 2:
        stride = random.choice((2, 4, 5, 8))
        return layer(random, c, c // 2, [spread(random, 50, 100000)], 2 * stride, "conv_transpose", stride=stride)
    return layer(random, c, c // 2, image(random, 8, 256), random.choice((2, 4)), "conv_transpose", stride=2)


def video(random: Random) -> Problem:
    c = width(random, 16, 384)
    return layer(random, c, c, [spread(random, 2, 33), *image(random, 7, 128)], 3)


def product(m: int, n: int, k: int, **more: object) -> Problem:
    return Problem("matmul", {"m": m, "n": n, "k": k, **more}, 2 * m * n * k)


def linear(random: Random) -> Problem:
    return product(width(random, 128, 16384), spread(random, 17, 8192), width(random, 128, 16384))


def quantised(random: Random) -> Problem:
    n = random.choice((1, 1, spread(random, 2, 16), spread(random, 17, 2048)))
    return product(width(random, 512, 32768), n, 256 * spread(random, 2, 64), w=random.choice(QUANTISED))


def attention(random: Random) -> Problem:
    heads, depth, keys = random.choice((4, 8, 12, 32)), random.choice((40, 64, 80, 128)), spread(random, 16, 8192)
    queries = random.choice((1, keys, spread(random, 16, 4096)))
    m, k = random.choice(((keys, depth), (depth, keys)))
    scores = product(m, queries, k, batch=heads, packed=0)
    return replace(scores, flop=heads * scores.flop)


def maps(random: Random) -> Problem:
    """Memory bounds them, so an element counts as the work that a convolution does in its time."""
    n, c, size = batch(random), 32 * spread(random, 1, 40), image(random, 7, 512)
    operation, more, growth = random.choice(
        (
            ("elementwise", {"gain": "channel", "bias": 1}, 1),
            ("upscale", {"factor": 2}, 4),
            ("group_norm", {"groups": 32, "gain": "channel", "bias": 1}, 1),
            ("softmax", {}, 1),
        )
    )
    keys = {"n": n, "c": c, "in": "x".join(map(str, size)), **more}
    return Problem(operation, dict(keys), 200 * n * c * math.prod(size) * growth)


# Those that every peer can run, in f32 or with GGUF's weights.
COMMON = (dense, pointwise, depthwise, grouped, stem, head, signal, upsample, video, linear, quantised)
KINDS: dict[str, Callable[[Random], Problem]] = {kind.__name__: kind for kind in (*COMMON, attention, maps)}


def vary(random: Random, problem: Problem) -> None:
    """Adds the keys that not every peer implements."""
    keys = problem.keys
    keys["x"] = keys["y"] = random.choice(("f32", *DENSE))
    keys["act"] = random.choice(("none", "none", "relu", "leaky_relu", "silu", "gelu", "tanh"))
    if problem.operation not in ("group_norm", "softmax"):
        keys["residual"] = random.choice((0, 0, 1))
    if problem.operation not in ("conv", "conv_transpose", "matmul"):
        return
    keys["precision"] = random.choice(("fast", "fast", "fast", "exact"))
    if "w" not in keys:
        keys["w"] = random.choice((keys["x"], random.choice(DENSE)))
    elif random.random() < 1 / 4:
        keys |= {"w": "int4", "nibbles": random.choice("km") if keys["m"] % 8 == 0 else "k"}
    if problem.operation != "matmul":
        keys["layout"] = random.choice(("planar", "channels_last"))
    if problem.operation == "conv" and keys["pad"] < min(map(int, keys["in"].split("x"))):
        keys["pad_mode"] = random.choice(("zeros", "zeros", "zeros", "replicate", "reflect", "circular"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=40, help="problems, of each kind in turn")
    parser.add_argument(
        "--kinds",
        nargs="+",
        choices=KINDS,
        default=[kind.__name__ for kind in COMMON],
        metavar="KIND",
        help=f"{' '.join(KINDS)} (default: all but the last two)",
    )
    parser.add_argument("--gflop", type=float, default=50, help="the most work in one problem (at least 0.1)")
    parser.add_argument("--varied", action="store_true", help="also vary types, layouts, precision and the fused tail")
    arguments = parser.parse_args()
    if not arguments.gflop >= 0.1:
        parser.error("--gflop must be at least 0.1")
    random = Random(arguments.seed)
    for number in range(arguments.count):
        kind = arguments.kinds[number % len(arguments.kinds)]
        while (problem := KINDS[kind](random)).flop > arguments.gflop * 1e9:
            pass
        if arguments.varied:
            vary(random, problem)
        print(f"{kind}_{number}", problem.operation, *(f"{key}={value}" for key, value in problem.keys.items()))


if __name__ == "__main__":
    main()
