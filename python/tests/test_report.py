"""`python -m softmax_mlir`."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import softmax_mlir
from support import ROOT, start_python


def report(**environment):
    code = "import runpy; runpy.run_module('softmax_mlir', run_name='__main__')"
    process = start_python(code, prelude="", **environment)
    out, errors = process.communicate(timeout=120)
    assert errors == ""
    return process.returncode, dict(re.findall(r"^(\S+)  +(.*)", out, re.MULTILINE))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    driver = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    sources = [Path(__file__).with_name(name) for name in ("gpu_memory.c", "two_gpus.c")]
    sources.append(ROOT / "test/Runtime/Inputs/driver.c")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-z,muldefs", "-lm"]
    subprocess.run(["cc", *sources, *flags, "-o", driver], check=True)
    return driver


def test_this_machine(device, tmp_path):
    status, found = report(SOFTMAX_MLIR_CACHE_DIR=tmp_path)
    assert status == 0
    assert found["cpu" if device == "cpu" else "cuda:0"].endswith(": check passed")
    assert found["softmax-mlir"].startswith(softmax_mlir.__version__)
    assert found["LLVM"].startswith("22.") and found["numpy"] == np.__version__
    assert found["cache"] == str(tmp_path)


def test_versions_are_read_without_an_import(tmp_path):
    (tmp_path / "torch-2.9.1.dist-info").mkdir()
    (tmp_path / "torch-2.9.1.dist-info/METADATA").write_text("Name: torch\nVersion: 2.9.1\n")
    folders = [tmp_path, *(Path(each.__file__).parents[1] for each in (softmax_mlir, np))]
    status, found = report(PYTHONPATH=":".join(map(str, folders)))
    assert status == 0 and found["torch"].startswith("2.9.1 (tested: 2.11 to ")


def test_each_gpu_is_checked(driver):
    status, found = report(LD_PRELOAD=driver, GPU=90)
    assert (status, found["driver"]) == (0, "for CUDA 12.8")
    assert found["cuda:0"] == found["cuda:1"] == "Stand-in, sm_90: check passed"


def test_a_wrong_value_fails(driver):
    status, found = report(LD_PRELOAD=driver, WRONG=0)
    assert status == 1 and found["cuda:1"].endswith("check passed")
    assert found["cuda:0"].endswith("check FAILED: 1 of 64000 values of a softmax are wrong")


def test_an_old_gpu_fails(driver):
    status, found = report(LD_PRELOAD=driver, GPU=75)
    assert status == 1 and re.match(
        "Stand-in, sm_75: check FAILED: .*8.0 or newer", found["cuda:0"]
    )


def test_a_broken_driver_fails(driver):
    status, found = report(LD_PRELOAD=driver, FAIL="cuInit")
    assert status == 1 and re.match("check FAILED: .*cuInit failed", found["cuda"])


def test_a_driver_without_a_gpu_is_no_failure(driver):
    status, found = report(LD_PRELOAD=driver, FAIL="cuInit", CODE=100)
    assert (status, found["cuda"]) == (0, "no GPU")
