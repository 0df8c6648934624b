"""What pip gives a user, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_built_from_a_git_url_brings_the_module_and_the_command(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    # A repository of the files as they are now, committed or not.
    source = tmp_path / "source"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-q", "-m", "Test", cwd=source)

    # No optimising and no CUDA: this is about what is installed where, and the build would take twice as long.
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    flags = "--no-deps", "--no-build-isolation", "-Ccmake.define.CMAKE_C_FLAGS_RELEASE=-O0"
    run(*pip, "wheel", *flags, "-Ccmake.define.LATHE_CUDA=OFF", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("lathe_kernels-*-cp311-abi3-*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/lathe"
    run(*pip, "--python", python, "install", "--no-index", "--no-deps", wheel)
    (site,) = tmp_path.glob("venv/lib/python3.??/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    script = "import lathe, numpy; x = numpy.float32([[1, 2]]); print(lathe.__file__, lathe.matmul(x, x))"
    assert run(python, "-c", script) == f"{site}/lathe/__init__.py [[5.]]\n"
    assert (site / "lathe/py.typed").exists()
    assert run(command, "--version") == f"lathe {wheel.name.split('-')[1]}\n"
    assert "depthwise" in run(command, "list", "venv/share/lathe/suites/demo.txt")
    assert "--tokens" in run(python, "-m", "lathe.layers", "--help")
