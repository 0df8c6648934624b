"""What a packager, and a program that links the library, see."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def symbols(library, *flags):
    return set(output_of("nm", "--format=just-symbols", *flags, library).split())


def test_the_shared_library_exports_the_headers_and_no_more(build, prefix):
    headers = "".join(path.read_text() for path in (prefix / "include/lathe").glob("*.h"))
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
    output_of("cc", ROOT / "examples/smooth.c", "-o", tmp_path / "example", *flags)
    environment = os.environ | {"LD_LIBRARY_PATH": str(description.parent.parent)}
    assert output_of(tmp_path / "example", env=environment) == "2 3 4 5 6 7\n"


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    output_of("cmake", "-S", ROOT / "examples", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder)
    return folder


def test_the_examples_build_with_cmake(examples):
    assert output_of(examples / "smooth") == "2 3 4 5 6 7\n"
    assert output_of(examples / "linear") == "4 0 5\n"


@pytest.mark.skipif(os.environ.get("LATHE_TEST_DEVICE") != "vulkan", reason="needs lavapipe")
def test_an_application_lends_its_vulkan_device(examples):
    assert output_of(examples / "vulkan") == "2 3 4 5 6 7\n"  # and no message from the validation layers


def test_a_project_of_cpp_alone_links_the_static_library(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(example CXX)
        find_package(lathe 0.1 REQUIRED)
        add_executable(linear "{ROOT}/examples/linear.cpp")
        target_link_libraries(linear lathe::lathe)
    """)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(tmp_path / "build/linear") == "4 0 5\n"


def test_the_command_and_its_suites_are_installed(prefix):
    assert "depthwise" in output_of(prefix / "bin/lathe", "list", prefix / "share/lathe/suites/demo.txt")


def test_a_changed_source_makes_a_new_revision_for_wisdom(tmp_path):
    def revision():
        script, header = ROOT / "cmake/revisions.cmake", tmp_path / "revisions.h"
        output_of("cmake", f"-DOUTPUT={header}", f"-DSOURCES={tmp_path}/src", "-DBACKENDS=vulkan", "-P", script)
        return header.read_text()

    shutil.copytree(ROOT / "src", tmp_path / "src")
    revisions = [revision()]
    for folder in ("vulkan/shaders", "vulkan/solvers", "pack", "plan", "reference"):
        with min((tmp_path / "src" / folder).iterdir()).open("a") as source:
            source.write("\n")
        revisions.append(revision())
    assert len(set(revisions)) == len(revisions)
