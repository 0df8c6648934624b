"""The reference and every solver against ONNX's own Conv and ConvTranspose cases, from Debian's libonnx-testdata."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray

DATA = Path("/usr/share/libonnx-testdata/data")
OPERATIONS = {"Conv": "conv", "ConvTranspose": "conv_transpose"}

Tensor = NDArray[np.float32]


def is_one_convolution(path: Path) -> bool:
    nodes = onnx.load(path).graph.node
    return len(nodes) == 1 and nodes[0].op_type in OPERATIONS


CASES = sorted(path.parent for path in DATA.glob("*/test_*[cC]onv*/model.onnx") if is_one_convolution(path))


def read_tensor(path: Path) -> Tensor:
    return onnx.numpy_helper.to_array(onnx.load_tensor(path))


def inputs_of(case: Path, graph: onnx.GraphProto) -> list[Tensor]:
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in tensors]
    tensors |= {name: read_tensor(case / f"test_data_set_0/input_{i}.pb") for i, name in enumerate(fed)}
    return [tensors[name] for name in graph.node[0].input]


def problem_text(node: onnx.NodeProto, inputs: list[Tensor], y: Tensor) -> str:
    given: dict[str, Any] = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    size, kernel, out = (np.array(tensor.shape[2:]) for tensor in (inputs[0], inputs[1], y))
    ones = np.ones_like(size)
    stride, dilation = np.array(given.get("strides", ones)), np.array(given.get("dilations", ones))
    pad, pad_end = np.split(np.array(given.get("pads", [0] * 2 * len(size))), 2)
    output_pad = np.array(given.get("output_padding", 0 * ones))
    transposed = node.op_type == "ConvTranspose"

    auto_pad = given.get("auto_pad", b"NOTSET")
    if auto_pad.startswith(b"SAME") or "output_shape" in given:
        strided, other = (size, out) if transposed else (out, size)
        excess = (strided - 1) * stride + dilation * (kernel - 1) + 1 + output_pad - other
        total = np.maximum(excess, 0)
        pad = total // 2 if auto_pad == b"SAME_UPPER" else total - total // 2
        pad_end, output_pad = total - pad, output_pad + total - excess

    axes = {"in": size, "kernel": kernel, "stride": stride, "dilation": dilation, "pad": pad, "pad_end": pad_end}
    if transposed:
        axes["output_pad"] = output_pad
    words = " ".join(f"{key}={'x'.join(map(str, values))}" for key, values in axes.items())
    batch, channels = inputs[0].shape[:2]
    sizes = f"n={batch} c={channels} k={y.shape[1]} groups={given.get('group', 1)} bias={len(inputs) - 2}"
    return f"{OPERATIONS[node.op_type]} {sizes} {words}"


def test_the_package_is_installed() -> None:
    assert len(CASES) >= 40


@pytest.mark.parametrize(("precision", "tolerance"), [("exact", 1e-5), ("fast", 2e-3)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_reference_and_each_solver_agree(build: Path, case: Path, precision: str, tolerance: float) -> None:
    graph = onnx.load(case / "model.onnx").graph
    inputs, expected = inputs_of(case, graph), read_tensor(case / "test_data_set_0/output_0.pb")
    command = [str(build / "tests/answers"), f"{problem_text(graph.node[0], inputs, expected)} precision={precision}"]
    data = b"".join(tensor.tobytes() for tensor in inputs)
    output = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
    reference, *by_solvers = np.frombuffer(output, np.float32).reshape(-1, *expected.shape)
    scale = float(np.abs(expected).max())
    np.testing.assert_allclose(reference, expected, rtol=0, atol=1e-5 * scale)
    assert by_solvers
    for found in by_solvers:
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)
