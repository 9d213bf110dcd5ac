# REQUIRES: frontend-cases
# RUN: %python %s

# Runs FORM/NAME.mlir against expected/NAME.npz, which holds arr_0, ... and `expected`. An
# argument selects the files whose name holds it.

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import encode, in_parallel, run

ROOT = Path(os.environ["SOFTMAX_FRONTEND_CASES"])
# The expected results are in f64 throughout, while a program may round on its way.
TOLERANCE = {"f32": 2e-5, "f16": 2e-3, "bf16": 2e-2}


def check(path):
    name = path.stem.removesuffix("_named_ops")
    source, data = path.read_text(), np.load(ROOT / "expected" / f"{name}.npz")
    signature = re.search(r"@main\((.*?)\) -> \(?tensor<(?:.*?x)?(\w+)>", source)
    types = re.findall(r"tensor<(?:[\d?]+x)*(\w+)>", signature[1])
    stored = [data[f"arr_{n}"] for n in range(len(types))]
    inputs = [
        a if a.dtype.kind == "V" else encode(a, t) for a, t in zip(stored, types, strict=True)
    ]
    exact, tolerance = data["expected"], TOLERANCE[re.sub(r".*x", "", signature[2])]
    for device in ("cpu", "emulator"):
        (found,) = results = run(source, inputs, "--explain", device=device, check=False)
        floor = abs(exact).max() * tolerance if re.search("grad|attention|log", path.stem) else 1e-7
        np.testing.assert_allclose(found, exact, tolerance, floor, err_msg=f"{path} on {device}")
    if "attention" in path.stem:
        assert "raised attention" in results.printed, path
        assert "upstream's lowering" not in results.printed, results.printed
    elif "neg_" not in path.stem:
        assert "raised" in results.printed and "unstable" not in results.printed, path
        if not path.stem.startswith("tosa") or path.parent.name != "source":
            raised = subprocess.run(
                ["softmax-opt", path, "--inline", "--softmax-raise"],
                capture_output=True,
                check=True,
            )
            outside = re.sub(r"(?s)softmax\.rows.*?softmax\.yield", "", raised.stdout.decode())
            assert not re.search(r"\.exp\b", outside), path
    sweeps = re.findall(r"sweeps? of each row: (.*)", results.printed)
    return f"{path.stem} {path.parent.name}: {' | '.join(sweeps)}"


pattern = f"*/*{''.join(sys.argv[1:])}*.mlir".replace("**", "*")
files = sorted(ROOT.glob(pattern), key=lambda path: (path.stem, path.parent.name))
assert files
print(*in_parallel(check, files), f"{len(files)} files pass", sep="\n")
