#!/usr/bin/env python3
"""Stores what a release makes of a few programs, and its results, for test/Execute/stored.py.

usage: make.py CHECKOUT OUT.tar.xz, where CHECKOUT is the release, built in CHECKOUT/build.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

RNG = np.random.default_rng(0)


def draw(*shape: int, dtype: str = "f4") -> np.ndarray:
    """Eighths, which compress well."""
    return (np.round(RNG.normal(0, 16, shape)) / 8).astype(dtype)


# Each has its inputs, its number of results, and a function @f.
PROGRAMS = {
    "raised": (
        [draw(3, 40)],
        1,
        """!x = tensor<3x40xf32>
        func.func @f(%x: !x) -> !x {
          %zero = arith.constant dense<0.0> : tensor<3xf32>
          %e = math.exp %x : !x
          %l = linalg.reduce {arith.addf} ins(%e : !x) outs(%zero : tensor<3xf32>) dimensions = [1]
          %b = linalg.broadcast ins(%l : tensor<3xf32>) outs(%x : !x) dimensions = [1]
          %y = arith.divf %e, %b : !x
          return %y : !x
        }""",
    ),
    "loss": (
        [draw(4, 40), np.int64([3, -100, 39, 0])],
        2,
        """!x = tensor<?x40xf32>
        func.func @f(%x: !x, %labels: tensor<?xi64>) -> (tensor<f32>, !x) {
          %loss, %dx = softmax.cross_entropy_with_grad %x, %labels axis 1
              : !x, tensor<?xi64> -> tensor<f32>, !x
          return %loss, %dx : tensor<f32>, !x
        }""",
    ),
    "sums": (
        [draw(3, 40), draw(3, 40)],
        2,
        """!x = tensor<3x40xf32>
        func.func @f(%p: !x, %q: !x) -> (tensor<3xf32>, tensor<3xf32>) {
          %h = softmax.entropy %p axis 1 : !x -> tensor<3xf32>
          %d = softmax.kl_divergence %p, %q axis 1 : !x, !x -> tensor<3xf32>
          return %h, %d : tensor<3xf32>, tensor<3xf32>
        }""",
    ),
    "top": (
        [draw(3, 40)],
        2,
        """func.func @f(%x: tensor<3x40xf32>) -> (tensor<3x2xf32>, tensor<3x2xi64>) {
          %p, %i = softmax.topk %x axis 1 k 2 : tensor<3x40xf32> -> tensor<3x2xf32>, tensor<3x2xi64>
          return %p, %i : tensor<3x2xf32>, tensor<3x2xi64>
        }""",
    ),
    "attention": (
        [draw(6, 8) / 4, draw(6, 8) / 4, draw(6, 8)],
        1,
        """!x = tensor<6x8xf32>
        func.func @f(%q: !x, %k: !x, %v: !x) -> !x {
          %y = softmax.attention %q, %k, %v causal : !x, !x, !x -> !x
          return %y : !x
        }""",
    ),
    # Its host code asks the runtime how many blocks fit.
    "cooperative": (
        [draw(2, 256)],
        1,
        """!x = tensor<2x256xf32>
        func.func @f(%x: !x) -> !x {
          %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 1, threads = 32,
              blocks = 2, exchange = workspace, keep = input> ins(%x : !x) outs(%x : !x) {
          ^bb0(%s: f32):
            %e = math.exp %s : f32
            %l = softmax.sum %e : f32
            %p = arith.divf %e, %l : f32
            softmax.yield %p : f32
          }
          return %y : !x
        }""",
    ),
}
# Each public pass, and the file that it starts from.
PASSES = {
    "raise": "source",
    "decompose": "raise",
    "stabilize": "decompose",
    "fuse-online": "stabilize",
    "schedule": "fuse-online",
    "to-gpu": "schedule",
    "to-nvvm": "source",
    "to-loops": "fuse-online",
    "to-linalg": "fuse-online",
}


def store(tools: Path, folder: Path, inputs: list[np.ndarray], results: int, source: str) -> None:
    def call(tool: str, *arguments: str) -> None:
        subprocess.run([tools / f"softmax-{tool}", *arguments], cwd=folder, check=True)

    folder.mkdir()
    (folder / "source.mlir").write_text(source)
    for name, start in PASSES.items():
        call("opt", f"{start}.mlir", f"--softmax-{name}", "-o", f"{name}.mlir")
    call("opt", "schedule.mlir", "--emit-bytecode", "-o", "schedule.mlirbc")
    for n, array in enumerate(inputs):
        np.save(folder / f"in{n}.npy", array)
    given = [f"--input=in{n}.npy" for n in range(len(inputs))]
    for device in ("cpu", "emulator"):
        outputs = [f"--output={device}{n}.npy" for n in range(results)]
        call("run", "source.mlir", f"--device={device}", "--check", *given, *outputs)
    for device in ("cpu", "cuda"):
        call("compile", "source.mlir", f"--device={device}", "--emit=object", f"-o={device}.o")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    checkout = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[2], "w:xz") as archive:
        for program, parts in PROGRAMS.items():
            store(checkout / "build/bin", Path(name, program), *parts)
        shutil.copy(checkout / "tuning/h100.mlir", Path(name, "tuning.mlir"))
        commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"])
        Path(name, "commit").write_bytes(commit)
        # Files of one kind lie together, and so compress better.
        for path in sorted(Path(name).rglob("*"), key=lambda each: (each.name, each)):
            if path.is_file():
                archive.add(path, path.relative_to(name))


if __name__ == "__main__":
    main()
