"""Describes the machine and the software that a run is on."""

import contextlib
import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path

import softmax_mlir
import torch

# By device, the names of the distributions whose versions count.
PACKAGES = {
    "cpu": {},
    "gpu": {
        "triton": "Triton",
        "jax": "JAX",
        "transformers": "transformers",
        "flash-attn-4": "FlashAttention-4",
        "quack-kernels": "QuACK",
        "liger-kernel": "Liger",
        "flashinfer-python": "FlashInfer",
    },
}


def describe_software(device: str) -> list[str]:
    versions = [f"softmax-mlir {softmax_mlir.__version__}", f"Python {platform.python_version()}"]
    versions.append(f"PyTorch {torch.__version__}")
    for package, name in PACKAGES[device].items():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(package)}")
    return versions


def describe_cpu() -> tuple[str, str, float]:
    """The device, the versions, and the GiB of GPU memory that are free."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "a CPU")
    cores, vectors = len(os.sched_getaffinity(0)), torch.backends.cpu.get_cpu_capability()
    return f"{cores} cores of {name}, with {vectors}", ", ".join(describe_software("cpu")), 0


def describe_gpu() -> tuple[str, str, float]:
    versions = describe_software("gpu")
    versions.append(f"cuDNN {torch.backends.cudnn.version()}")
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        versions.append(f"driver {subprocess.check_output(query, text=True).splitlines()[0]}")
    free = torch.cuda.mem_get_info()[0] / 2**30
    return f"one {torch.cuda.get_device_name()}", ", ".join(versions), free
