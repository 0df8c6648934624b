"""The plug-in in the programs that load it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

BUILD = Path(os.environ["LATHE_BUILD"])
PLUGIN = os.environ["GGML_BACKEND_PATH"]
LLAMA = Path(os.environ["LATHE_TEST_LLAMA"])


def run(*command, **variables):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)


def write_language_model(path, width=64, hidden=128, heads=2, layers=1, words=96):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(words)
    writer.add_tokenizer_model("none")
    block = {f"attn_{part}": (width, width) for part in ("q", "k", "v", "output")}
    block |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    block |= {"attn_norm": (width,), "ffn_norm": (width,)}
    shapes = {f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}
    generator = np.random.default_rng(1)
    for name, shape in ({"token_embd": (words, width), "output_norm": (width,)} | shapes).items():
        values = generator.standard_normal(shape, dtype=np.float32) / 32
        writer.add_tensor(f"{name}.weight", values.astype(np.float16) if len(shape) == 2 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_llama_cpp_runs_a_model_with_the_cpu_device(tmp_path):
    write_language_model(tmp_path / "model.gguf")
    result = run(
        LLAMA / "llama-bench",
        "-m",
        tmp_path / "model.gguf",
        "-p",
        "64",
        "-n",
        "4",
        "-r",
        "1",
        "-t",
        "1",
        "-v",
        "-o",
        "json",
    )
    rows = json.loads(result.stdout)
    assert [row["avg_ts"] > 0 for row in rows] == [True, True]
    assert "Lathe" in rows[0]["backends"]
    assert "lathe:" not in result.stderr


def test_the_command_takes_the_suite_and_shares_the_wisdom(tmp_path):
    suite = tmp_path / "suite.txt"
    variables = {"LATHE_SUITE": str(suite), "XDG_CACHE_HOME": str(tmp_path)}
    run(BUILD / "tests/ggml_graphs", LATHE_TEST_GGML_DEVICE="LatheCPU", **variables)
    (wisdom,) = (tmp_path / "lathe").glob("*.txt")
    run(BUILD / "lathe", "tune", suite, "--device", "cpu", "--case", "conv2d_000", "--quick", **variables)
    assert list((tmp_path / "lathe").glob("*.txt")) == [wisdom]
    assert "tuned\tconv c=8 k=8" in wisdom.read_text()


def test_it_exports_one_function_and_needs_no_ggml():
    assert run("nm", "--dynamic", "--defined-only", "--format=just-symbols", PLUGIN).stdout == "ggml_backend_init\n"
    assert "ggml" not in run("nm", "--dynamic", "--undefined-only", PLUGIN).stdout


# Each stands in front of the real ggml, and gives one answer that no known release would.
STRANGERS = {
    "no_ggml": ("", "it lacks ggml_version"),
    "other_tensors": (
        "void *ggml_concat(void *c, void *a) { return a; }",
        "its tensors are laid out in an unknown way",
    ),
    "other_graphs": ("void *ggml_graph_nodes(void) { return 0; }", "its graphs are laid out in an unknown way"),
    "later_tables": (
        "void *ggml_backend_dev_backend_reg(void) { static int v[16] = {4}; return v; }",
        "unknown layout",
    ),
}


LOADER = """
#include <dlfcn.h>
int load(const char *path) { return ((void *(*)(void))dlsym(dlopen(path, RTLD_NOW), "ggml_backend_init"))() != 0; }
"""


@pytest.mark.parametrize(("source", "reason"), STRANGERS.values(), ids=STRANGERS)
def test_an_unknown_host_is_declined_in_one_line(tmp_path, source, reason):
    (tmp_path / "host.c").write_text(LOADER + source)
    libraries = LLAMA.parent / "lib"
    ggml = [f"-Wl,--no-as-needed,-rpath,{libraries}", libraries / "libggml.so"] if source else []
    run("cc", "-shared", "-fPIC", tmp_path / "host.c", "-o", tmp_path / "host.so", *ggml)
    script = (
        f"import ctypes; load = ctypes.CDLL('{tmp_path}/host.so').load; print(load(b'{PLUGIN}'), load(b'{PLUGIN}'))"
    )
    result = run(sys.executable, "-c", script)
    assert result.stdout == "0 0\n"
    (line,) = [line for line in result.stderr.splitlines() if "GGML_DISABLE_VULKAN" not in line]
    assert line.startswith("lathe: no devices for")
    assert reason in line
