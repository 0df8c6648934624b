"""Writes the suite of a model to standard output, for `lathe bench` and `lathe tune`."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._suite import Suite


def size(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text}: a size must be a whole number of at least 1")
    return int(text)


def _named(parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def assignment(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        if not name:
            raise argparse.ArgumentTypeError(f"{text}: must begin with a name and =")
        return name, parse(value)

    return assignment


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lathe.layers", description=__doc__)
    parser.add_argument("model", type=Path, help="a .onnx or .gguf file")
    shape = _named(lambda text: tuple(map(size, text.split("x"))))
    numbers = _named(lambda text: [float(number) for number in text.split(",")])
    for flag, parse, form, meaning in (
        ("--input", shape, "NAME=1x3x224x224", "the shape of an input"),
        ("--size", _named(size), "AXIS=N", "the size of a named axis, in every input"),
        ("--value", numbers, "NAME=V,V,...", "what an input holds, where sizes depend on that; default: ones"),
    ):
        parser.add_argument(flag, type=parse, action="append", default=[], metavar=form, help=f"ONNX: {meaning}")
    parser.add_argument("--tokens", type=size, metavar="N", help="GGUF: tokens in a step; default: 1")
    return parser


def _read(given: argparse.Namespace) -> Suite:
    with given.model.open("rb") as file:
        is_gguf = file.read(4) == b"GGUF" or given.model.suffix.lower() == ".gguf"
    if is_gguf:
        if given.input or given.size or given.value:
            raise ValueError("--input, --size and --value are for ONNX; a GGUF model takes --tokens")
        from . import _gguf

        return _gguf.read(given.model, given.tokens or 1)
    if given.tokens:
        raise ValueError("--tokens is for GGUF; an ONNX model takes --input or --size")
    from . import _onnx

    return _onnx.read(given.model, dict(given.input), dict(given.size), dict(given.value))


def main() -> None:
    parser = _parser()
    given = parser.parse_args()
    try:
        suite = _read(given)
    except ModuleNotFoundError as error:
        parser.exit(1, f"lathe.layers: {error}: install lathe-kernels[layers]\n")
    except (OSError, ValueError) as error:
        parser.exit(2, f"lathe.layers: {given.model}: {error}\n")
    for warning in suite.warnings():
        print(f"lathe.layers: {warning}", file=sys.stderr)
    if not suite.counts:
        parser.exit(2, f"lathe.layers: {given.model}: it has no layer that Lathe can run\n")
    print(suite.text(), end="")


if __name__ == "__main__":
    main()
