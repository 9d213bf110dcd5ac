"""Builds IR into functions that PyTorch tensors can be passed to."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jobs
import torch
from binaries import find_tool
from compiled import Function


class CompileError(Exception):
    pass


def run(command: Sequence[str], text: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CompileError(done.stderr)
    return done


def tensor_type(shape: Sequence[int | str], dtype: str) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{dtype}>"


def softmax_source(shape: Sequence[int | str], dtype: str, axis: int) -> str:
    tensor = tensor_type(shape, dtype)
    return f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %y = softmax.softmax %x axis {axis} : {tensor} -> {tensor}
      return %y : {tensor}
    }}"""


def with_schedule(source: str, schedule: str) -> str:
    """The row program of `source`, with a schedule written in."""
    passes = ["--softmax-decompose", "--softmax-stabilize", "--softmax-fuse-online"]
    program = run([find_tool("softmax-opt"), *passes], source).stdout
    return program.replace(" ins(", f" schedule {schedule} ins(")


def get_compile_flags() -> list[str]:
    """For this GPU, with the run's tuning file."""
    arch = {8: "sm_80", 9: "sm_90a"}.get(torch.cuda.get_device_capability()[0], "sm_90")
    tuning = jobs.current.settings.tuning
    return [f"--arch={arch}"] + ([f"--tuning={tuning}"] if tuning else [])


def build(source: str, flags: Sequence[str] = ()) -> Function:
    """Compiles and loads @main."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "main.so"
        run([find_tool("softmax-compile"), "-", "--emit=shared", f"-o={library}", *flags], source)
        return Function(library, "softmax_main")


def spills(source: str) -> bool:
    """Whether ptxas, if there is one, finds too few registers for a kernel."""
    if shutil.which("ptxas") is None:
        return False
    ptx = run([find_tool("softmax-compile"), "-", "--emit=ptx", "-o=-"], source).stdout
    report = run(["ptxas", "-v", "-arch=sm_90", "-o", os.devnull, "-"], ptx).stderr
    return re.search(r"[1-9]\d* bytes spill", report) is not None
