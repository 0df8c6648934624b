"""PyTorch's CUDA tensors. These need an NVIDIA GPU and a PyTorch that can use it."""

import copy

import lathe
import lathe.torch
import pytest
import torch
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


def noise(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape))).to("cuda", dtype)


def assert_near(y: object, expected: torch.Tensor, limit: float = 1e-3) -> None:
    assert isinstance(y, torch.Tensor)
    assert y.is_cuda
    assert y.shape == expected.shape
    assert (y.double().cpu() - expected).norm() <= limit * expected.norm()


def exactly(*tensors: torch.Tensor) -> list[torch.Tensor]:
    return [tensor.double().cpu() for tensor in tensors]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_convolution_keeps_the_layout_and_type(layout: torch.memory_format, dtype: torch.dtype) -> None:
    x, w, bias = noise(2, 24, 17, 20, dtype=dtype).contiguous(memory_format=layout), noise(40, 24, 3, 3), noise(40)
    residual = noise(2, 40, 17, 20, dtype=dtype)
    y = lathe.conv(x, w, bias, padding=1, residual=residual)
    assert_near(y, functional.conv2d(*exactly(x, w, bias), padding=1) + residual.cpu())
    assert isinstance(y, torch.Tensor)
    assert y.dtype == dtype
    assert y.is_contiguous(memory_format=layout)


def test_a_matmul_reads_w_where_it_is() -> None:
    x, w, bias = noise(3, 50, 96), noise(70, 96), noise(70)
    assert_near(lathe.matmul(x, w, bias), functional.linear(*exactly(x, w, bias)))
    w *= 2
    assert_near(lathe.matmul(x, w, bias), functional.linear(*exactly(x, w, bias)))


def test_tensors_elsewhere_are_refused() -> None:
    with pytest.raises(ValueError, match="w must be a PyTorch tensor on cuda"):
        lathe.matmul(noise(3, 8), torch.ones(4, 8))
    with pytest.raises(ValueError, match="not a CUDA device"):
        lathe.Matmul(torch.ones(4, 8))(noise(3, 8))
    with pytest.raises(ValueError, match="gradient"):
        lathe.matmul(noise(3, 8).requires_grad_(), noise(4, 8))


def test_a_model_can_be_captured_and_follows_its_weights() -> None:
    """A capture fails on any wait, and misses any launch on another stream."""
    model = nn.Sequential(nn.Conv1d(16, 48, 5), nn.ReLU(), nn.ConvTranspose1d(48, 8, 4, 2))
    reference, x = copy.deepcopy(model).double(), noise(1, 16, 300)
    lathe.torch.accelerate(model.cuda())
    with torch.no_grad():
        assert_near(model(x), reference(*exactly(x)))
        assert all(module._lathe_packed for module in (model[0], model[2]))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = model(x)
        x.neg_()
        graph.replay()
        assert_near(y, reference(*exactly(x)))
        for parameter in (*model.parameters(), *reference.parameters()):
            parameter.data.mul_(2)
        assert_near(model(x), reference(*exactly(x)))
