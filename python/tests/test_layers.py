"""python -m lathe.layers, on small models that the tests write."""

import runpy
import sys

import gguf
import numpy as np
import onnx
import onnx.parser
import pytest
from lathe import _core
from onnx.reference import ReferenceEvaluator


@pytest.fixture
def layers(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["layers", *map(str, arguments)])
        runpy.run_module("lathe.layers", run_name="__main__")
        lines = capsys.readouterr().out.splitlines()
        cases = dict(line.split(maxsplit=1) for line in lines if not line.startswith("#"))
        return cases, "\n".join(line for line in lines if line.startswith("#"))

    return run


def onnx_file(folder, graph, names=(), **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> model {graph}')
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    for node, name in zip(model.graph.node, names, strict=False):
        node.name = name
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.fixture
def network(tmp_path):
    graph = """(float[batch, 4, side, side] x) => (float[batch, 5] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w, bias)
        b = Conv <pads = [1, 1, 1, 1]> (a, w, bias)
        c = ConvTranspose <strides = [2, 2], group = 2> (b, up)
        d = MatMul(c, c)
        e = GlobalAveragePool(d)
        f = Flatten(e)
        g = Einsum <equation = "ij->ij"> (f)
        y = Gemm <transB = 1> (g, head)
    }"""
    names = ["/stem/Conv", "again", "Total", "# x=1\n<b>", "", "", "odd\nname"]
    return onnx_file(tmp_path, graph, names, w=(4, 4, 3, 3), bias=4, up=(4, 3, 2, 2), head=(5, 6))


@pytest.mark.parametrize("sizes", [["--input=x=2x4x8x8"], ["--size=batch=2", "--size=side=8"]])
def test_an_onnx_model(layers, network, sizes):
    cases, comments = layers(network, *sizes)
    assert cases == {
        "stem_Conv": "conv n=2 c=4 k=4 in=8x8 kernel=3 pad=1 bias=1 count=2",
        "Total_2": "conv_transpose n=2 c=4 k=6 groups=2 in=8x8 kernel=2 stride=2 count=1",
        "x_1_b": "matmul m=16 n=16 k=16 batch=12 packed=0 count=1",
        "gemm": "matmul m=5 n=2 k=6 count=1",
    }
    assert "left out odd name: Lathe has no Einsum" in comments


@pytest.mark.parametrize(
    "node",
    [
        'Conv <auto_pad = "SAME_UPPER", strides = [2]>',
        'Conv <auto_pad = "SAME_LOWER", dilations = [3]>',
        'Conv <auto_pad = "VALID">',
        "Conv <pads = [3, 0]>",
        'ConvTranspose <auto_pad = "SAME_UPPER", strides = [3]>',
        "ConvTranspose <strides = [3], output_padding = [2], pads = [1, 2]>",
    ],
)
def test_padding_gives_the_output_shape_of_onnx(layers, tmp_path, node):
    path = onnx_file(tmp_path, f"(float[1, 2, 11] x) => (float[1, 2, length] y) {{ y = {node} (x, w) }}", w=(2, 2, 4))
    (case,) = layers(path)[0].values()
    (y,) = ReferenceEvaluator(str(path)).run(None, {"x": np.ones((1, 2, 11), np.float32)})
    assert _core.parse(case.removesuffix("count=1"))[2] == y.shape


def test_a_size_that_depends_on_the_data(layers, tmp_path):
    graph = "(float[1, 2, 3] x, int64[3] times) => (float[1, 2, n] y) { t = Tile(x, times) y = Conv(t, w) }"
    cases, _ = layers(onnx_file(tmp_path, graph, w=(2, 2, 1)), "--value=times=1,1,7")
    assert cases == {"conv": "conv c=2 k=2 in=21 kernel=1 count=1"}


@pytest.fixture
def language_model(tmp_path):
    writer, kinds = gguf.GGUFWriter(tmp_path / "model.gguf", "llama"), gguf.GGMLQuantizationType
    writer.add_expert_used_count(2)

    def add(name, kind, *shape):
        writer.add_tensor(name, np.zeros(gguf.quant_shape_to_byte_shape(shape, kind), np.uint8), raw_dtype=kind)

    add("token_embd.weight", kinds.Q8_0, 100, 256)
    for block, kind in enumerate([kinds.Q4_K, kinds.Q6_K, kinds.Q4_K]):
        add(f"blk.{block}.attn_norm.weight", kinds.F32, 256)
        add(f"blk.{block}.attn_q.weight", kinds.F16, 64, 256)
        add(f"blk.{block}.attn_q.bias", kinds.F32, 64)
        add(f"blk.{block}.attn_v.weight", kind, 32, 256)
        add(f"blk.{block}.ffn_up_exps.weight", kinds.Q4_0, 8, 48, 256)
        add(f"blk.{block}.ffn_down.weight", kinds.Q5_K, 16, 256)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return tmp_path / "model.gguf"


def test_a_gguf_model(layers, language_model):
    cases, comments = layers(language_model, "--tokens=4")
    assert cases == {
        "attn_q": "matmul m=64 n=4 k=256 bias=1 w=f16 count=3",
        "attn_v": "matmul m=32 n=4 k=256 w=q4_K count=2",
        "attn_v_2": "matmul m=32 n=4 k=256 w=q6_K count=1",
        "ffn_up_exps": "matmul m=48 n=4 k=256 w=q4_0 count=6",
        "output": "matmul m=100 n=4 k=256 w=q8_0 count=1",
    }
    assert "left out blk.0.ffn_down.weight and 2 more: w=Q5_K" in comments


def test_bad_input_is_named(layers, network, language_model, tmp_path, capsys):
    (tmp_path / "text.onnx").write_text("no model")
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "cut.gguf").write_bytes(language_model.read_bytes()[:200])
    for arguments, message in [
        ([network], "input x is batch x 4 x side x side"),
        ([network, "--input=image=1"], "--input image: the model has x"),
        ([network, "--input=x=1x4"], "it has 4 axes"),
        ([network, "--size=side=0"], "at least 1"),
        ([network, "--tokens=2"], "--tokens is for GGUF"),
        ([language_model, "--size=n=2"], "are for ONNX"),
        ([tmp_path / "missing.onnx"], "No such file"),
        ([tmp_path / "text.onnx"], "not an ONNX model"),
        ([tmp_path / "empty.onnx"], "no layer"),
        ([tmp_path / "cut.gguf"], "not a whole GGUF file"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            layers(*arguments)
        assert message in capsys.readouterr().err
