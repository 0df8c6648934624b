"""The library's decoding of quantised weights, against decoders that share nothing with it."""

import subprocess

import gguf
import numpy as np
import pytest

M, K = 24, 768


def decode(build, keys, raw):
    command = [build / "tests/decode", f"matmul m={M} n=1 k={K} {keys}"]
    output = subprocess.run(command, input=raw, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.float32).reshape(-1, K)


@pytest.mark.parametrize("name", ["q4_0", "q5_0", "q8_0", "q4_K", "q6_K"])
def test_gguf_formats(build, name):
    """Random bytes use every bit of a block, and some of the f16 factors come out subnormal or NaN."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    raw = np.random.default_rng(1).integers(256, size=gguf.quant_shape_to_byte_shape((M, K), kind), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(raw, kind)
    assert np.isfinite(expected).mean() > 0.8
    np.testing.assert_array_equal(decode(build, f"w={name}", raw.tobytes()), expected)


@pytest.mark.parametrize("axis", ["k", "m"])
def test_int4(build, axis):
    random = np.random.default_rng(1)
    raw, expected = b"", []
    for _ in range(2):
        codes = random.integers(16, size=(M, K))
        scales = random.standard_normal((K // 32, M), np.float32)
        nibbles = (codes if axis == "k" else codes.T).reshape(-1, 8)
        raw += (nibbles << 4 * np.arange(8)).sum(axis=1).astype("<u4").tobytes() + scales.tobytes()
        expected.append((codes - 8).astype(np.float32) * scales.T.repeat(32, axis=1))
    np.testing.assert_array_equal(decode(build, f"w=int4 nibbles={axis} batch=2", raw), np.vstack(expected))
