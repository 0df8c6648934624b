"""The convolutions and matmuls of an ONNX graph."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from .._arrays import Shape, type_name
from .._problems import Convolution, Filter, Input, Options, Product
from ._suite import Suite

CONVOLUTIONS = ("Conv", "ConvTranspose")
PRODUCTS = ("MatMul", "Gemm")
OTHER_HEAVY_OPERATIONS = ("Conv", "MatMul", "Gemm", "Attention", "Einsum", "LSTM", "GRU", "RNN")

# The shape and the type of each value for which they are known.
Values = dict[str, tuple[Shape, np.dtype[Any]]]


def _is_layer(node: onnx.NodeProto) -> bool:
    return node.op_type in CONVOLUTIONS + PRODUCTS and node.domain in ("", "ai.onnx")


def _inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield inner
            yield from _inner_nodes(inner)


def _inputs(graph: onnx.GraphProto) -> dict[str, onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return {value.name: value for value in graph.input if value.name not in stored}


def _set_sizes(graph: onnx.GraphProto, shapes: Mapping[str, Shape], sizes: Mapping[str, int]) -> None:
    inputs = _inputs(graph)
    axes = {name: value.type.tensor_type.shape.dim for name, value in inputs.items()}
    symbols = {axis.dim_param for dims in axes.values() for axis in dims} - {""}
    for flag, given, known in (("--input", shapes, set(inputs)), ("--size", sizes, symbols)):
        for name in given.keys() - known:
            raise ValueError(f"{flag} {name}: the model has {', '.join(sorted(known)) or 'none'}")
    for name, dims in axes.items():
        if name in shapes:
            if dims and len(dims) != len(shapes[name]):
                raise ValueError(f"--input {name}: it has {len(dims)} axes")
            del dims[:]
            dims.extend(onnx.TensorShapeProto.Dimension(dim_value=size) for size in shapes[name])
        for axis in dims:
            if axis.dim_param in sizes:
                axis.dim_value = sizes[axis.dim_param]
        if not all(axis.dim_value > 0 for axis in dims):
            pattern = " x ".join(str(axis.dim_value or axis.dim_param or "?") for axis in dims)
            raise ValueError(f"input {name} is {pattern}: give --input {name}=SIZES, or --size for each named axis")
    # What the file says of the other values was for its own input sizes.
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")


def _inferred_values(model: onnx.ModelProto) -> Values:
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    dtype = onnx.helper.tensor_dtype_to_np_dtype
    values: Values = {tensor.name: (tuple(tensor.dims), dtype(tensor.data_type)) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim):
            values[value.name] = tuple(axis.dim_value for axis in tensor.shape.dim), dtype(tensor.elem_type)
    return values


def _observed_values(model: onnx.ModelProto, folder: Path, wanted: Sequence[str], feed: dict[str, Any]) -> Values:
    """For sizes that depend on the data, as the length of synthesised speech does."""
    import onnxruntime

    onnx.load_external_data_for_model(model, str(folder))
    outputs = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in outputs)
    onnxruntime.set_seed(0)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        arrays = session.run(wanted, feed)
    except Exception as error:  # ONNX Runtime's errors have no closer base in common
        raise ValueError(f"the size of {wanted[0]} shows only in a run, and that failed: {error}") from error
    return {name: (array.shape, array.dtype) for name, array in zip(wanted, arrays, strict=True)}


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def _convolution(node: onnx.NodeProto, x: Shape, w: Shape) -> Convolution:
    given, rank, transposed = _attributes(node), len(w) - 2, node.op_type == "ConvTranspose"
    size, stride, dilation = (
        np.array(x[2:]),
        *(np.array(given.get(key, [1] * rank)) for key in ("strides", "dilations")),
    )
    extra = np.array(given.get("output_padding", [0] * rank))
    pad, pad_end = np.reshape(given.get("pads", [0] * 2 * rank), (2, rank))
    mode = given.get("auto_pad", b"NOTSET")
    if mode.startswith(b"SAME") or "output_shape" in given:
        span = dilation * (np.array(w[2:]) - 1) + 1
        if transposed:
            total = stride * (size - 1) + extra + span - given.get("output_shape", size * stride)[-rank:]
            extra = extra + np.maximum(-total, 0)
        else:
            total = (-(-size // stride) - 1) * stride + span - size
        total = np.maximum(total, 0)
        pad = total // 2 if mode == b"SAME_UPPER" else total - total // 2
        pad_end = total - pad
    sizes = tuple(stride), tuple(pad), tuple(pad_end), tuple(dilation)
    return Convolution(*sizes, given.get("group", 1), "zeros", tuple(extra) if transposed else None, transposed)


def _product_shapes(node: onnx.NodeProto, a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """x and w of the equivalent matmul."""
    if node.op_type == "Gemm":
        given = _attributes(node)
        return a[::-1] if given.get("transA") else a, b if given.get("transB") else b[::-1]
    n, (k, m) = a[-2] if a[1:] else 1, b[-2:] if b[1:] else (b[0], 1)
    products, batch = math.prod(np.broadcast_shapes(a[:-2], b[:-2])), math.prod(b[:-2])
    return (batch, n * products // max(batch, 1), k), (batch, m, k)


def _problem(node: onnx.NodeProto, values: Values, constants: set[str]) -> str:
    (x, x_dtype), (w, w_dtype) = values[node.input[0]], values[node.input[1]]
    operation: Convolution | Product
    if node.op_type in CONVOLUTIONS:
        operation = _convolution(node, x, w)
        filters = w[1] * operation.groups if operation.transposed else w[0]
    else:
        operation = Product(packed=node.input[1] in constants)
        x, w = _product_shapes(node, x, w)
        filters = w[-2]
    kernel = Filter(w, type_name("w", w_dtype), (filters,) if any(node.input[2:]) else None)
    return operation.problem(kernel, Input(x, type_name("x", x_dtype)), Options()).text


def _constants(graph: onnx.GraphProto) -> set[str]:
    constants = {"", *(tensor.name for tensor in graph.initializer)}
    for node in graph.node:
        if constants.issuperset(node.input) and not node.op_type.startswith("Random"):
            constants.update(node.output)
    return constants


def read(
    path: Path, shapes: Mapping[str, Shape], sizes: Mapping[str, int], contents: Mapping[str, Sequence[float]]
) -> Suite:
    try:
        model = onnx.inliner.inline_local_functions(onnx.load(path, load_external_data=False))
    except Exception as error:  # protobuf's, of a class that depends on its build
        raise ValueError(f"this is not an ONNX model: {error}") from error
    graph = model.graph
    inputs = _inputs(graph)
    for name in contents.keys() - inputs.keys():
        raise ValueError(f"--value {name}: the model has {', '.join(inputs) or 'none'}")
    _set_sizes(graph, shapes, sizes)
    values = _inferred_values(model)
    operands = {name for node in graph.node if _is_layer(node) for name in node.input[:2]}
    if unknown := sorted(operands - values.keys()):
        for name in inputs.keys() - values.keys():
            raise ValueError(f"input {name} has no shape: give --input {name}=SIZES")
        feed = {name: np.resize(np.array(contents.get(name, 1), values[name][1]), values[name][0]) for name in inputs}
        values |= _observed_values(model, path.parent, unknown, feed)

    described = (f"{name}={'x'.join(map(str, values[name][0])) or 'scalar'}" for name in inputs if name in values)
    suite = Suite(f"The layers of {path.name}, for {' '.join(described)}.")
    constants = _constants(graph)
    first_with: dict[str, str] = {}
    for node in graph.node:
        name = node.name or node.op_type.lower()
        if _is_layer(node):
            try:
                problem = _problem(node, values, constants)
            except ValueError as error:
                suite.leave_out(name, str(error))
            else:
                suite.add(first_with.setdefault(problem, name), problem)
        elif any(part in node.op_type for part in OTHER_HEAVY_OPERATIONS):
            suite.leave_out(name, f"Lathe has no {node.op_type}")
        for inner in filter(_is_layer, _inner_nodes(node)):
            suite.leave_out(inner.name or inner.op_type.lower(), f"how often it runs is up to a node {node.op_type}")
    return suite
