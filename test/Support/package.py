"""Builds other projects against ours, with the compilers and the MLIR that built ours."""

import os
import re
import subprocess
from pathlib import Path


def run(*command, succeeds=True, **options):
    """Gives all that the command prints."""
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        **options,
    )
    assert (done.returncode == 0) == succeeds, f"{command}:\n{done.stdout}"
    return done.stdout


def read_cache(build):
    text = (Path(build) / "CMakeCache.txt").read_text()
    return dict(re.findall(r"^([\w-]+):\w+=(.*)$", text, re.MULTILINE))


def configure(ours, source, build, *flags, succeeds=True):
    cache = read_cache(ours)
    compilers = {"CC": cache["CMAKE_C_COMPILER"], "CXX": cache["CMAKE_CXX_COMPILER"]}
    command = ["cmake", "-S", source, "-B", build, "-G", cache["CMAKE_GENERATOR"], *flags]
    return run(*command, succeeds=succeeds, env=os.environ | compilers)


def make(build):
    return run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))


def check_compiler(root, build):
    """Runs the example compiler."""
    said = run(build / "my-compiler", root / "examples/softmax.mlir")
    assert re.search(r"softmax.mlir:3:\d+: remark: found an online softmax", said), said
    assert 'chip = "sm_80"' in said and "nvvm.shfl.sync" in said, said


def check_c_program(root, ours, prefix, build):
    """Builds and runs the C example, where looking for MLIR or LLVM would be an error."""
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MLIR", "LLVM")]
    configure(ours, root / "examples/call_from_c", build, f"-DCMAKE_PREFIX_PATH={prefix}", *hidden)
    assert Path(read_cache(build)["SoftmaxMLIR_DIR"]).is_relative_to(prefix)
    make(build)
    needs = run("ldd", build / "call_from_c")
    assert "libc.so" in needs and not re.search(r"LLVM|MLIR|stdc\+\+|softmax", needs), needs
    said = run(build / "call_from_c", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert said.startswith("no device: no CUDA GPU is available"), said
