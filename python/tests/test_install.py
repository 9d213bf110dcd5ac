"""The wheel, and what a user without MLIR is told."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
import softmax_mlir
from support import ROOT

BUILD = Path(os.environ.get("SOFTMAX_BUILD_DIR", ROOT / "build"))
ALONE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, succeeds=True, cwd=None):
    done = subprocess.run(command, env=ALONE, cwd=cwd, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def build_wheel(tmp_path):
    pytest.importorskip("scikit_build_core")
    cache = BUILD / "CMakeCache.txt"
    if not (cache.exists() and f"CMAKE_HOME_DIRECTORY:INTERNAL={ROOT}\n" in cache.read_text()):
        pytest.skip("needs the folder that the compiler was built in")

    def build_wheel(setting, succeeds=True):
        flags = ["--no-build-isolation", "--no-deps", f"--config-settings=cmake.define.{setting}"]
        pip = [sys.executable, "-m", "pip"]
        return run(*pip, "wheel", ROOT, "-w", tmp_path, *flags, succeeds=succeeds)

    return build_wheel


def test_wheel(build_wheel, tmp_path):
    prefix, environment = tmp_path / "prefix", tmp_path / "venv"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    build_wheel(f"SoftmaxMLIR_DIR={prefix}/lib/cmake/SoftmaxMLIR")
    shutil.rmtree(prefix)
    (wheel,) = tmp_path.glob(f"softmax_mlir-{softmax_mlir.__version__}-cp311-abi3-*.whl")

    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    (packages,) = environment.glob("lib/*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    assert (packages / "softmax_mlir/py.typed").exists()
    code = "import numpy, softmax_mlir; print(softmax_mlir.softmax(numpy.full(2, 1000.0)))"
    assert run(python, "-c", code, cwd=environment) == "[0.5 0.5]\n"
    said = run(python, "-c", "import softmax_mlir.torch", cwd=environment, succeeds=False)
    assert "torch" in said.splitlines()[-1]


def test_building_without_mlir(build_wheel):
    said = build_wheel("CMAKE_DISABLE_FIND_PACKAGE_MLIR=ON", succeeds=False)
    assert "apt install libmlir-22-dev" in said


def test_importing_without_mlir(tmp_path):
    shutil.copytree(Path(softmax_mlir.__file__).parent, tmp_path / "softmax_mlir")
    library = tmp_path / "softmax_mlir/libsoftmax_c.so.1"
    library.write_bytes(library.read_bytes().replace(b"libMLIR.so.22", b"libMLIR.so.00"))
    said = run(sys.executable, "-c", "import softmax_mlir", cwd=tmp_path, succeeds=False)
    assert "ImportError: softmax_mlir needs" in said and "apt install libmlir-22" in said
