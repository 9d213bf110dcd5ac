"""What a call asks of the CUDA driver, as a stand-in for it reports."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, run_python

PRELUDE = """
import ctypes, pretend
cuda = ctypes.CDLL("libcuda.so.1")
def get_context():
    context = ctypes.c_int64()
    cuda.cuCtxGetCurrent(ctypes.byref(context))
    return context.value
"""
# The input is released once the launch is done.
HAND_OVER = """
import threading, weakref
def hand_over():
    x, released = pretend.empty((4, 64)), threading.Event()
    weakref.finalize(x.host, released.set)
    assert softmax_mlir.softmax(x) == "imported"
    del x
    assert released.wait(60)
"""
HANDED_OVER = ["load PTX", "launch on 1 in 10", "record 5 on 1", "77 waits for 5", "event done"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    driver = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    sources = [Path(__file__).with_name("two_gpus.c"), ROOT / "test/Runtime/Inputs/driver.c"]
    flags = ["-shared", "-fPIC", "-DJUST_IN_TIME", "-Wl,-soname,libcuda.so.1,-z,muldefs"]
    subprocess.run(["cc", *flags, *sources, "-o", driver], check=True)

    def run(code, **environment):
        return run_python(PRELUDE + code, LD_PRELOAD=driver, **environment).splitlines()

    return run


def test_contexts(run):
    code = """
for before, gpu in [(0, 1), (10, 1), (21, 1), (21, 0)]:
    cuda.cuCtxSetCurrent(ctypes.c_int64(before))
    softmax_mlir.softmax(pretend.empty((4, 64), device=gpu))
    assert get_context() == before
"""
    launches = [line for line in run(code) if line.startswith("launch")]
    assert launches == [f"launch on 1 in {context}" for context in (11, 11, 21, 10)]


def test_results_are_handed_over_by_an_event(run):
    assert run(HAND_OVER + "hand_over()") == HANDED_OVER


def test_results_are_handed_over_after_the_main_thread_has_ended(run):
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), hand_over())).start()"
    assert run(HAND_OVER + late) == HANDED_OVER


def test_only_the_kernels_that_run_are_generated(run, tmp_path):
    def list_entries(*widths):
        code = f"for n in {widths}: softmax_mlir.softmax(pretend.empty((4096, n)))"
        assert "load something else" not in run(code, SOFTMAX_MLIR_CACHE_DIR=tmp_path)
        return {(path, path.stat().st_ino) for path in tmp_path.glob("llvmcache-*")}

    first = list_entries(1024, 1020)
    assert len(first) == 2
    second = list_entries(1024, 3)
    assert first < second and len(second) == 3


def test_a_missing_gpu_is_an_exception(run):
    code = """
try:
    softmax_mlir.softmax(pretend.empty((4, 64)))
except RuntimeError as error:
    print(error)
"""
    assert run(code, FAIL="cuInit")[0].startswith("no CUDA GPU is available: cuInit failed")
