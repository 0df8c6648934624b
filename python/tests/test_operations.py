"""The functions and layers on one device, against PyTorch in f64 and within the accuracy contract."""

import functools
from concurrent.futures import ThreadPoolExecutor

import gguf
import lathe
import numpy as np
import pytest
import torch
from contract import share_of_bound
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

TYPES = st.sampled_from([torch.float32, torch.float32, torch.float16, torch.bfloat16])
PRECISIONS = st.sampled_from(["fast", "exact"])
STORAGE = {
    "contiguous": lambda t: t,
    "channels last": lambda t: t.movedim(1, -1).contiguous().movedim(-1, 1) if t.ndim > 2 else t,
    "every other": lambda t: torch.stack([t, -t], -1)[..., 0],
    "turned": lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
}


def as_torch(y):
    y = np.asarray(y)
    return torch.from_numpy(y.astype(np.float32)).to(getattr(torch, y.dtype.name))


def integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


@st.composite
def tensors(draw, shape, types=TYPES):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    return STORAGE[draw(st.sampled_from(list(STORAGE)))](torch.randn(shape, generator=generator).to(draw(types)))


@st.composite
def convolutions(draw, transposed):
    rank, groups = draw(st.integers(1, 3)), draw(st.sampled_from([1, 1, 2, 5]))

    def axes(least, most):
        return draw(st.lists(st.integers(least, most), min_size=rank, max_size=rank))

    c, k = draw(st.integers(1, 20 // groups)), draw(st.integers(1, 20 // groups))
    kernel, geometry = axes(1, 4), {"stride": axes(1, 3), "dilation": axes(1, 2), "padding": axes(0, 2)}
    least = [dilation * (size - 1) + 1 for dilation, size in zip(geometry["dilation"], kernel, strict=True)]
    if transposed:
        least = [2 * pad + 1 for pad in geometry["padding"]]
        geometry["output_padding"] = [draw(st.integers(0, stride - 1)) for stride in geometry["stride"]]
    size = np.add(least, axes(0, 40 // rank**2))
    x = draw(tensors((draw(st.integers(1, 2)), c * groups, *size)))
    w = draw(tensors((c * groups, k, *kernel) if transposed else (k * groups, c, *kernel)))
    return x, w, draw(st.none() | tensors((k * groups,))), geometry | {"groups": groups}


def call(function, layer, as_layer, x, *arguments, **keywords):
    return layer(*arguments, **keywords)(x) if as_layer else function(x, *arguments, **keywords)


@given(case=convolutions(transposed=False), precision=PRECISIONS, as_layer=st.booleans())
def test_conv(device, case, precision, as_layer):
    x, w, bias, geometry = case
    y = as_torch(call(lathe.conv, lathe.Conv, as_layer, x, w, bias, **geometry, precision=precision, device=device))
    reference = functools.partial(getattr(functional, f"conv{x.ndim - 2}d"), **geometry)
    assert y.dtype == x.dtype
    assert share_of_bound(y, reference, x, w, bias, precision) <= 1


@given(case=convolutions(transposed=True), precision=PRECISIONS, as_layer=st.booleans())
def test_conv_transpose(device, case, precision, as_layer):
    x, w, bias, geometry = case
    keywords = geometry | {"precision": precision, "device": device}
    y = as_torch(call(lathe.conv_transpose, lathe.ConvTranspose, as_layer, x, w, bias, **keywords))
    reference = functools.partial(getattr(functional, f"conv_transpose{x.ndim - 2}d"), **geometry)
    assert share_of_bound(y, reference, x, w, bias, precision) <= 1


@given(data=st.data(), m=st.integers(1, 70), k=st.integers(1, 70), precision=PRECISIONS, as_layer=st.booleans())
def test_matmul(device, data, m, k, precision, as_layer):
    leading = data.draw(st.lists(st.integers(1, 6), max_size=3))
    x, w, bias = data.draw(tensors((*leading, k))), data.draw(tensors((m, k))), data.draw(st.none() | tensors((m,)))
    y = as_torch(call(lathe.matmul, lathe.Matmul, as_layer, x, w, bias, precision=precision, device=device))
    assert y.shape == (*leading, m)
    assert share_of_bound(y.reshape(-1, m), functional.linear, x.reshape(-1, k), w, bias, precision) <= 1


def test_the_bound_shows_a_dropped_term():
    x, w = torch.ones(1, 4, 9), torch.ones(2, 4, 3)
    assert share_of_bound(torch.full((1, 2, 7), 12.0), functional.conv1d, x, w, None) == 0
    assert share_of_bound(torch.full((1, 2, 7), 11.0), functional.conv1d, x, w, None) > 1
    assert share_of_bound(torch.full((1, 2, 7), torch.nan), functional.conv1d, x, w, None) > 1


@pytest.mark.parametrize("batch", [1, 3])
def test_each_batch_item_of_a_matmul_has_its_own_w(device, batch):
    x, w = integers(batch, 5, 8), integers(batch, 7, 8, seed=1)
    np.testing.assert_array_equal(lathe.matmul(x, w, device=device, precision="exact"), x @ w.mT, strict=True)


@pytest.mark.parametrize("kind", ["q4_0", "q8_0"])
@pytest.mark.parametrize("as_layer", [False, True])
def test_quantized_weights(device, kind, as_layer):
    random, gguf_type = np.random.default_rng(0), gguf.GGMLQuantizationType[kind.upper()]
    x, blocks = random.standard_normal((2, 256), np.float32), gguf.quantize(random.normal(size=(48, 256)), gguf_type)
    misaligned = memoryview(b"?" + blocks.tobytes())[1:]
    y = call(lathe.matmul, lathe.Matmul, as_layer, x, lathe.Quantized(misaligned, kind, (48, 256)), device=device)
    expected = x.astype(np.float64) @ gguf.dequantize(blocks, gguf_type).T
    assert np.linalg.norm(y - expected) <= 1e-2 * np.linalg.norm(expected)


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_same_padding_of_an_even_kernel(device, mode):
    x, w = integers(1, 2, 7, 6), integers(3, 2, 4, 3, seed=1)
    padded = functional.pad(torch.from_numpy(x), (2, 2, 1, 2), "constant" if mode == "zeros" else mode)
    y = lathe.conv(x, w, padding="same", dilation=(1, 2), padding_mode=mode, device=device, precision="exact")
    np.testing.assert_array_equal(y, functional.conv2d(padded, torch.from_numpy(w), dilation=(1, 2)), strict=True)


@pytest.mark.parametrize("x_storage", ["contiguous", "channels last"])
@pytest.mark.parametrize("residual_storage", ["contiguous", "channels last"])
def test_the_fused_tail(device, x_storage, residual_storage):
    x, w, bias, residual = map(torch.from_numpy, (integers(2, 3, 5), integers(4, 3, 2), integers(4), integers(2, 4, 4)))
    tail = {"activation": "leaky_relu", "slope": 0.5, "out_dtype": np.float16, "precision": "exact"}
    added = STORAGE[residual_storage](residual.half())
    y = lathe.conv(STORAGE[x_storage](x), w, bias, residual=added, device=device, **tail)
    expected = functional.leaky_relu(functional.conv1d(x, w, bias) + residual, 0.5).half()
    np.testing.assert_array_equal(y, expected, strict=True)


def test_tensors_stay_on_the_device(device):
    x, w = integers(4, 8), integers(8, 8, seed=1)
    layer, resident = lathe.Matmul(w, device=device, precision="exact"), device.upload(x)
    first = layer(resident)
    second = lathe.matmul(layer(first, resident), device.upload(w), precision="exact")
    assert isinstance(second, lathe.Tensor)
    assert second.device.info == device.info
    np.testing.assert_array_equal(second.numpy(), (x @ w.T @ w.T + x) @ w.T, strict=True)
    np.testing.assert_array_equal(first, x @ w.T)


def test_a_tensor_of_another_device_is_refused(device):
    other = lathe.Device("cpu", threads=lathe.Device().info.cores + 1).upload(integers(1, 4))
    with pytest.raises(ValueError, match="x is on another device"):
        lathe.matmul(other, integers(4, 4), device=device)


def test_threads_share_a_layer(device):
    w = integers(16, 16, 3)
    layer = lathe.Conv(w, device=device, precision="exact")
    inputs = [integers(1, 16, 200 + seed % 2, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(layer, inputs), strict=True):
            np.testing.assert_array_equal(y, functional.conv1d(torch.from_numpy(x), torch.from_numpy(w)))
