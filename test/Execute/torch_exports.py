# RUN: %python %s

# What examples/torch_export.py wrote, against PyTorch's own results in f64.

from pathlib import Path

import numpy as np
from harness import in_parallel, run, run_tests

FOLDER = Path(__file__).parent / "Inputs" / "torch"
# The relative and the absolute error. A block has sums that cancel, of terms up to about 10.
BOUNDS = {
    "softmax": (1e-5, 0),
    "safe_softmax": (1e-5, 0),
    "log_softmax": (4e-7, 4e-6),
    "cross_entropy": (4e-7, 4e-6),
    "gpt2_block": (0, 2e-5),
}


def check(program, suffix):
    data = np.load(FOLDER / f"{program}.npz")
    inputs = [data[f"arr_{n}"] for n in range(len(data) - 1)]
    source = (FOLDER / f"{program}{suffix}.mlir").read_text()
    (found,) = results = run(source, inputs, "--explain")
    raised = "raised attention" if program == "gpt2_block" else "around a sum of exponentials"
    assert results.printed.count(raised) == results.printed.count("raised ") == 1
    assert "sweeps of the row go from" in results.printed, results.printed
    relative, absolute = BOUNDS[program]
    np.testing.assert_allclose(
        found, data["expected"], relative, absolute, equal_nan=False, err_msg=program + suffix
    )
    assert found.shape == data["expected"].shape


def test_static_shapes():
    in_parallel(lambda program: check(program, ""), BOUNDS)


def test_dynamic_shapes():
    in_parallel(lambda program: check(program, "_dynamic"), BOUNDS)


run_tests(globals())
