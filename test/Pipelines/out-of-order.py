# RUN: %python %s %root

# A pass that meets IR it has already seen, or IR of a later stage, changes nothing or gives an
# error. One that comes too early may do its work. None crashes.

import functools
import subprocess
import sys
from pathlib import Path

ROWS = (Path(sys.argv[1]) / "examples/linalg.mlir").read_text()
ATTENTION = """
func.func @f(%q: tensor<2x4xf32>, %k: tensor<3x4xf32>, %v: tensor<3x2xf32>) -> tensor<2x2xf32> {
  %o = softmax.attention %q, %k, %v
      : tensor<2x4xf32>, tensor<3x4xf32>, tensor<3x2xf32> -> tensor<2x2xf32>
  return %o : tensor<2x2xf32>
}"""
REWRITES = ["raise", "decompose", "stabilize", "fuse-online", "schedule"]
LOWERINGS = ["to-gpu", "to-nvvm", "to-loops"]
PASSES = [*REWRITES, *LOWERINGS, "to-linalg", "internal-host-to-llvm"]


@functools.cache
def apply(name, source):
    """The IR after the pass, or None after an error."""
    command = ["softmax-opt", "--mlir-disable-threading", f"--softmax-{name}"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == (1 if "error:" in done.stderr else 0), (name, source, done.stderr)
    return done.stdout if done.returncode == 0 else None


def try_all(stage, source, past):
    for name in PASSES:
        after = apply(name, source)
        if after is None:
            continue
        if name in past:
            assert after == source, f"{name} changes the IR after {stage}:\n{source}\n{after}"
        elif name not in LOWERINGS:
            assert apply(name, after) in (None, after), f"{name} twice, after {stage}:\n{after}"


for source in (ROWS, ATTENTION):
    try_all("parsing", source, [])
    for count, stage in enumerate(REWRITES, 1):
        source = apply(stage, source)
        try_all(stage, source, REWRITES[:count])
    for stage in LOWERINGS:
        # Kernels that --softmax-to-gpu leaves are for --softmax-to-nvvm to finish.
        finishers = ["internal-host-to-llvm"] + ["to-nvvm"] * (stage == "to-gpu")
        try_all(stage, apply(stage, source), set(PASSES) - set(finishers))
    # Linalg is input again, which the first three passes may take up.
    try_all("to-linalg", apply("to-linalg", source), [*REWRITES[3:], "to-linalg"])
