"""Copies, caches, the GIL and errors, on the CPU."""

import gc
import os
import subprocess
import sys
import threading
import tracemalloc

import lathe
import numpy as np
import pytest
import torch

X, W = np.arange(24, dtype=np.float32).reshape(1, 2, 12), np.ones((3, 2, 3), np.float32)


def peak_bytes(function):
    function()
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_only_a_scattered_input_is_copied(dtype, memory_format):
    x = torch.ones(1, 64, 64, 64, dtype=dtype).contiguous(memory_format=memory_format)
    layer = lathe.Conv(torch.ones(2, 64, 1, 1))
    assert peak_bytes(lambda: layer(x)) < x.nbytes / 8 < peak_bytes(lambda: layer(x[..., ::2]))
    assert layer(x).flags.c_contiguous == (memory_format == torch.contiguous_format)


def test_reversed_broadcast_unaligned_and_read_only_arrays():
    unaligned = np.frombuffer(b"?" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in X[..., ::-1], np.broadcast_to(X[:, :1], X.shape), unaligned:
        np.testing.assert_array_equal(lathe.conv(x, W), lathe.conv(x.copy(), W))


def test_a_function_sees_new_weights_and_a_layer_keeps_its_own():
    w = W.copy()
    layer, before = lathe.Conv(w), lathe.conv(X, w)
    w *= 2
    np.testing.assert_array_equal(lathe.conv(X, w), 2 * before)
    np.testing.assert_array_equal(layer(X), before)


def test_a_layer_packs_once_for_every_length():
    layer = lathe.Conv(np.ones((32, 32, 3), np.float32))
    for length in (3, 50, 700, 51):
        np.testing.assert_allclose(layer(np.ones((1, 32, length), np.float32)), np.full((1, 32, length - 2), 96), 1e-3)
    assert len({id(weights) for _, weights in layer._plans.values()}) == 1


def test_a_run_lets_other_threads_run():
    x, layer = np.ones((1, 64, 20000), np.float32), lathe.Conv(np.ones((64, 64, 5), np.float32))
    (plan, weights), y = layer._plan(lathe._problems.Input(x.shape, "f32")), layer(x)
    go, ran = threading.Event(), threading.Event()
    threading.Thread(target=lambda: (go.wait(), ran.set())).start()
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the other thread runs only if the GIL is given up
    try:
        go.set()
        assert any(plan.handle.run(y, x, None, weights, None, None) or ran.is_set() for _ in range(500))
    finally:
        sys.setswitchinterval(usual)


def test_calls_that_work_and_calls_that_fail_leak_nothing():
    cpu, short = lathe.Device(), lathe.Quantized(bytes(17), "q4_0", (1, 32))

    def calls():
        lathe.Conv(W)(cpu.upload(X)).numpy()
        lathe.conv(torch.from_numpy(X), W, device=cpu)
        lathe.devices()
        with pytest.raises(ValueError, match="w has 17 bytes"):
            lathe.matmul(np.ones(32, np.float32), short)

    def held():
        gc.collect()
        return [sys.getrefcount(value) for value in (X, W, short.data, cpu._handle, lathe._core.Plan)]

    calls()
    before, blocks = held(), sys.getallocatedblocks()
    for _ in range(300):
        calls()
    assert held() == before
    assert sys.getallocatedblocks() - blocks < 150


def test_wisdom_is_shared_with_the_command(tmp_path):
    def run(*command, cache):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    script = "import lathe, numpy; x = numpy.ones((1, 2, 12), 'f'); print(lathe.Conv(x).kernel(x).tuned)"
    assert run(sys.executable, "-c", script, cache=tmp_path).stdout == "False\n"
    assert [path.suffix for path in (tmp_path / "lathe").glob("*.txt")] == [".txt"]
    command = f"{os.environ['LATHE_BUILD']}/lathe"
    run(command, "tune", "--device=cpu", "--quick", "conv c=2 k=1 in=12 kernel=12", cache=tmp_path)
    assert run(sys.executable, "-c", script, cache=tmp_path).stdout == "True\n"

    (tmp_path / "file").touch()
    without = run(sys.executable, "-c", script, cache=tmp_path / "file")
    assert (without.stdout, "wisdom: cannot open" in without.stderr) == ("False\n", True)


def test_a_child_of_fork_can_use_threads():
    script = """if True:
        import lathe, multiprocessing, numpy
        layer = lathe.Conv(numpy.ones((64, 64, 1), "f"), device=lathe.Device(threads=2))
        def largest(_): return layer(numpy.ones((1, 64, 20000), "f")).max()
        before = largest(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(before, *pool.map_async(largest, [0]).get(60), largest(0))
    """
    # GCC's own runtime, where conda would put LLVM's in its place.
    runtime = subprocess.check_output(["cc", "-print-file-name=libgomp.so"], text=True).strip()
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"LD_PRELOAD": runtime})
    assert output == b"64.0 64.0 64.0\n"


def test_devices():
    assert lathe.devices()[0].name == "cpu"
    assert lathe.Device(threads=3).info.cores == 3
    assert lathe.Device("CPU:0")._handle is lathe.Device()._handle


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: lathe.conv(X, W, stride=0), "stride=0: must be from 1"),
        (lambda: lathe.conv(X, W, stride=(1, 2)), "stride=1x2 has 2 axes"),
        (lambda: lathe.conv(X, W, padding=1.5), "pad=1.5: must be"),
        (lambda: lathe.conv(X, W, padding="same", stride=2), "needs a stride of 1"),
        (lambda: lathe.conv(X, W, groups=0), "groups=0"),
        (lambda: lathe.conv(X, W, groups=2), "x has 2 channels"),
        (lambda: lathe.conv(X[..., :2], W), "kernel=3"),
        (lambda: lathe.conv(X[:0], W), "n=0"),
        (lambda: lathe.conv(X[0], W), r"x has shape \(2, 12\)"),
        (lambda: lathe.conv(X.astype(np.float64), W), "x is float64"),
        (lambda: lathe.conv(X, W.astype(">f4")), "w is >f4"),
        (lambda: lathe.conv(X, W, W[0, 0, :2]), "bias has shape"),
        (lambda: lathe.conv(X, W, residual=X), "residual is"),
        (lambda: lathe.conv(X, W, precision="best"), "precision=best: must be one of fast, exact"),
        (lambda: lathe.conv(X, W, effort="all"), "effort=all"),
        (lambda: lathe.conv(X, W, device="tpu"), "device=tpu"),
        (lambda: lathe.conv(torch.ones(X.shape, requires_grad=True), W), "x: .*require gradient"),
        (lambda: lathe.conv_transpose(X, W[:2], output_padding=1), "output_pad=1"),
        (lambda: lathe.matmul(X, W[0]), "x has shape"),
        (lambda: lathe.matmul(X, lathe.Quantized(bytes(18), "q4_0", (1, 12))), "k=12"),
        (lambda: lathe.matmul(X, lathe.Quantized(bytes(18), "q3", (1, 12))), "w=q3: must be one of"),
        (lambda: lathe.Matmul(lathe.Quantized(bytes(19), "q4_0", (1, 32)))(np.ones(32, "f")), "w has 19 bytes"),
        (lambda: lathe.matmul(np.ones(32, "f"), lathe.Quantized(bytes(19), "q4_0", (1, 32))), "w has 19 bytes"),
        (lambda: lathe.Device(threads=-1), "threads=-1"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_list_is_not_an_array():
    with pytest.raises(TypeError, match="x is a list"):
        lathe.conv([[[1.0]]], W)
