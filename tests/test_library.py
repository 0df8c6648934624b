"""What a packager, and a program that links the library, see."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def symbols(library, *flags):
    return set(output_of("nm", "--format=just-symbols", *flags, library).split())


def test_the_shared_library_exports_the_headers_and_no_more(build):
    headers = "".join(path.read_text() for path in (ROOT / "include/lathe").glob("*.h"))
    declared = set(re.findall(r"^LATHE_API [^(]*\b(lathe_\w+)\(", headers, re.MULTILINE))
    assert "lathe_run" in declared
    assert symbols(build / "liblathe.so", "--dynamic", "--defined-only") == declared


def test_the_static_library_keeps_to_its_prefixes(build):
    defined = symbols(build / "liblathe.a", "--extern-only", "--defined-only")
    assert "lathe_run" in defined
    assert {name for name in defined if not name.startswith(("lathe_", "lt_"))} == set()


def test_the_library_never_prints_aborts_or_reads_the_environment(build):
    needed = {name.split("@")[0] for name in symbols(build / "liblathe.so", "--dynamic", "--undefined-only")}
    assert "free" in needed
    assert not needed & {"abort", "exit", "__assert_fail", "getenv", "secure_getenv", "printf", "puts", "stderr"}


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", build, "--prefix", folder)
    return folder


def test_the_example_builds_with_pkg_config(prefix, tmp_path):
    (description,) = prefix.rglob("lathe.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", description).split()
    output_of("cc", ROOT / "docs/example.c", "-o", tmp_path / "example", *flags)
    environment = os.environ | {"LD_LIBRARY_PATH": str(description.parent.parent)}
    assert output_of(tmp_path / "example", env=environment) == "2 3 4 5 6 7\n"


@pytest.mark.parametrize("target", ["lathe::lathe", "lathe::shared"])
def test_the_example_builds_with_cmake(prefix, tmp_path, target):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(example C)
        find_package(lathe 0.1 REQUIRED)
        add_executable(example "{ROOT}/docs/example.c")
        target_link_libraries(example {target})
    """)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(tmp_path / "build/example") == "2 3 4 5 6 7\n"
