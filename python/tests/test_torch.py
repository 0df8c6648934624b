"""lathe.torch.accelerate against the same model in f64."""

import copy
import pickle

import lathe.torch
import pytest
import torch
from contract import share_of_bound
from lathe.torch import accelerate
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, parametrize


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def used(monkeypatch):
    """The layer of each call that Lathe ran; for a linear one, which keeps none, the weights."""
    layers, real = [], lathe.Layer.__call__
    monkeypatch.setattr(lathe.torch, "matmul", lambda *a, **k: (layers.append(a[1]), lathe.matmul(*a, **k))[1])
    monkeypatch.setattr(lathe.Layer, "__call__", lambda layer, x: (layers.append(layer), real(layer, x))[1])
    return layers


def assert_right(module, x, **keywords):
    """For the weights that the module has now."""
    with torch.no_grad():
        y = module(x, **keywords)
        kind = parametrize.type_before_parametrizations(module).__bases__[1]
        names = "in_channels out_channels kernel_size stride padding dilation groups padding_mode".split()
        plain = kind(**{name: getattr(module, name) for name in names})
        plain.output_padding = module.output_padding

        def reference(x, w, bias):
            return torch.func.functional_call(plain, {"weight": w, "bias": bias}, x[0] if unbatched else x, keywords)

        unbatched = x.ndim < module.weight.ndim
        assert y.dtype == x.dtype
        assert share_of_bound(y, reference, x[None] if unbatched else x, module.weight, module.bias) <= 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Conv1d(4, 6, 4, padding="same", padding_mode="reflect"), (2, 4, 9)),
        (nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), groups=2, padding_mode="circular", bias=False), (4, 9, 8)),
        (nn.Conv3d(2, 3, 2, dilation=2, padding="valid"), (1, 2, 4, 5, 6)),
        (nn.ConvTranspose1d(4, 6, 4, 2, 1, 1), (4, 9)),
        (nn.ConvTranspose2d(4, 6, 3, 2, groups=2, dilation=2), (2, 4, 3, 5)),
        (nn.ConvTranspose3d(2, 3, 2, 2, bias=False), (1, 2, 2, 3, 4)),
    ],
)
def test_each_kind_runs_in_lathe(used, module, shape, dtype):
    assert_right(accelerate(copy.deepcopy(module).to(dtype)), torch.randn(shape, dtype=dtype))
    assert len(used) == 1


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(2, 3, 2048), (2048,)])
def test_a_linear_layer_reads_its_weights_anew(used, shape, bias):
    module, x = accelerate(nn.Linear(2048, 2050, bias)), torch.randn(shape)
    with torch.no_grad():
        for _ in range(2):
            y = module(x)
            assert y.shape == (*shape[:-1], 2050)
            rows = y.reshape(-1, 2050), nn.functional.linear, x.reshape(-1, 2048)
            assert share_of_bound(*rows, module.weight, module.bias) <= 1
            module.weight.data[5].add_(1)
    assert [w.data_ptr() for w in used] == [module.weight.data_ptr()] * 2


@pytest.mark.parametrize(("rows", "dtype"), [(1, torch.float32), (64, torch.bfloat16)])
def test_small_and_narrow_linear_layers_are_left_to_pytorch(used, rows, dtype):
    plain, x = nn.Linear(256, 256, dtype=dtype), torch.randn(rows, 256, dtype=dtype)
    with torch.no_grad():
        assert torch.equal(accelerate(copy.deepcopy(plain))(x), plain(x))
    assert not used


def test_output_size(used):
    module = accelerate(nn.ConvTranspose1d(2, 2, 3, 2))
    for size in (11, 12):
        assert_right(module, torch.randn(1, 2, 5), output_size=[size])
    assert len(used) == 2


def test_the_model_keeps_its_state_hooks_and_memory_format(used):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.Sequential(nn.Conv2d(4, 4, 1))).eval()
    state, hooked = dict(model.named_parameters()), []
    model[0].register_forward_hook(lambda *_: hooked.append(True))
    assert accelerate(accelerate(model)) is model
    with torch.inference_mode():
        y = model(torch.randn(1, 3, 8, 8).contiguous(memory_format=torch.channels_last))
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert (len(used), hooked, list(model.state_dict())) == (2, [True], list(state))
    assert all(parameter is state[name] for name, parameter in model.named_parameters())


def fused_step(module):
    module(torch.randn(1, 4, 9)).sum().backward()
    torch.optim.SGD(module.parameters(), 0.1, fused=True).step()


CHANGES = {
    "load_state_dict": lambda m: m.load_state_dict(nn.Conv1d(4, 4, 3).state_dict()),
    "assign": lambda m: m.load_state_dict(nn.Conv1d(4, 4, 3).state_dict(), assign=True),
    "init": lambda m: nn.init.normal_(m.weight),
    "one element through data": lambda m: m.weight.data[1, 2, 1:2].add_(5),
    "bias through data": lambda m: m.bias.data.add_(1),
    "new data": lambda m: setattr(m.weight, "data", m.weight.data.transpose(0, 1)),
    "no bias": lambda m: setattr(m, "bias", None),
    "stride": lambda m: setattr(m, "stride", (2,)),
    "fused optimiser": fused_step,
}


@pytest.mark.parametrize("change", CHANGES)
def test_changes_are_followed(used, change):
    module, x = accelerate(nn.Conv1d(4, 4, 3)), torch.randn(1, 4, 9)
    assert_right(module, x)
    module.state_dict()["weight"].data_ptr()  # as saving does
    assert_right(module, x)
    CHANGES[change](module)
    assert_right(module, x)
    assert used[0] is used[1] is not used[2]


@pytest.mark.parametrize("view_first", [True, False])
def test_writes_through_numpy_are_followed(view_first):
    module, x = accelerate(nn.Conv1d(4, 4, 3)), torch.randn(1, 4, 9)
    if not view_first:
        assert_right(module, x)
    view = module.weight.detach().numpy()
    assert_right(module, x)
    view[0, 0, 0] = 9
    assert module.weight[0, 0, 0] == 9
    assert_right(module, x)


def test_tied_weights_and_weights_made_in_inference_mode():
    with torch.inference_mode():
        pair, x = accelerate(nn.Sequential(nn.Conv1d(4, 4, 3), nn.Conv1d(4, 4, 3))), torch.randn(1, 4, 9)
        pair[1].weight = pair[0].weight
        pair(x)
        pair[0].weight.mul_(2)
        for module in pair:
            assert_right(module, x)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
@pytest.mark.parametrize("norm_first", [True, False])
@pytest.mark.parametrize(
    ("norm", "remove"),
    [
        (parametrizations.weight_norm, lambda module: parametrize.remove_parametrizations(module, "weight")),
        (nn.utils.weight_norm, nn.utils.remove_weight_norm),
    ],
)
def test_weight_norm(used, kind, norm_first, norm, remove):
    module, x = accelerate(norm(kind(4, 4, 3))) if norm_first else norm(accelerate(kind(4, 4, 3))), torch.randn(1, 4, 9)
    assert_right(module, x)
    assert_right(module, x)
    module.load_state_dict(norm(kind(4, 4, 3)).state_dict())
    assert_right(module, x)
    remove(module)
    assert_right(module, x)
    assert used[0] is used[1] is not used[2] is used[3]


def example(kind):
    """A module and an input that Lathe would run."""
    return (kind(256, 256), torch.randn(1, 64, 256)) if kind is nn.Linear else (kind(2, 3, 3), torch.randn(1, 2, 8))


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d, nn.Linear])
@pytest.mark.parametrize("wanted", ["x", "weight", "bias"])
def test_gradients_are_pytorchs(kind, wanted):
    plain, x = example(kind)
    plain.eval().requires_grad_(False)
    gradients = []
    for module in plain, accelerate(copy.deepcopy(plain)):
        leaf = (x if wanted == "x" else getattr(module, wanted)).requires_grad_()
        gradients += torch.autograd.grad(module(x).square().sum(), leaf)
    assert torch.equal(*gradients)


def tangent(module, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(module(forward_ad.make_dual(x, x))).tangent


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "use",
    [
        tangent,
        lambda module, x: torch.func.grad(lambda x: module(x).sum())(x),
        lambda module, x: torch.vmap(module)(x[None]),
        lambda module, x: torch.jit.trace(module, x * 0, check_trace=False)(x),
        lambda module, x: torch.jit.script(module)(x),
        lambda module, x: torch.fx.symbolic_trace(nn.Sequential(module))(x),
        lambda module, x: torch.export.export(module, (x,)).module()(x),
        lambda module, x: torch.compile(module, backend="eager", fullgraph=True)(x),
        lambda module, x: torch.autocast("cpu")(module)(x),
        lambda module, x: module.double()(x.double()),
        lambda module, x: module(x[:0]),
    ],
)
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d, nn.Linear])
def test_what_lathe_cannot_do_is_left_to_pytorch(used, use, kind):
    plain, x = example(kind)
    with torch.no_grad():
        ours = use(accelerate(copy.deepcopy(plain)), x)
        torch.testing.assert_close(ours, use(plain, x), rtol=0, atol=0)
    assert not used


def test_a_subclass_is_left_alone():
    class Causal(nn.Conv1d): ...

    assert type(accelerate(Causal(1, 1, 1))) is Causal


def test_a_used_model_can_be_copied_and_pickled(used):
    module, x = accelerate(nn.Conv1d(4, 4, 3)), torch.randn(1, 4, 9)
    assert_right(module, x)
    for other in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        nn.init.normal_(other.weight)
        assert_right(other, x)
    assert len(set(used)) == 3


def test_a_used_model_with_weight_norm_can_be_copied():
    module, x = accelerate(parametrizations.weight_norm(nn.Conv1d(4, 4, 3))), torch.randn(1, 4, 9)
    assert_right(module, x)
    assert_right(copy.deepcopy(module), x)


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="precision=best"):
        accelerate(nn.Conv1d(1, 1, 1), precision="best")
    with torch.no_grad(), pytest.raises(RuntimeError, match="channels"):
        accelerate(nn.Conv1d(1, 1, 1))(torch.ones(1, 2, 3))
