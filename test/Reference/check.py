# RUN: %python %s

# The reference agrees with NumPy, and --check is as tight as the contract.

import subprocess

import numpy as np
from harness import encode, peaked, run, run_tests
from numpy.testing import assert_allclose
from programs import PROGRAMS, instantiate

NAMED = """func.func @f(%x: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %y = softmax.softmax %x axis 0 : tensor<?x?xf64> -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}"""


def test_named_op():
    x = peaked((300, 4), 0) + 5000
    e = np.exp((x - x.max(0)).astype(np.longdouble))
    assert_allclose(run(NAMED, [x], device="reference")[0], (e / e.sum(0)).astype("f8"), rtol=1e-15)


def test_a_formula_that_overflows_f64():
    source, _ = instantiate(PROGRAMS["log_softmax_and_logsumexp"], (1, 2, 1), "f64")
    logs, total = run(source, [encode([[[1e9], [1e9]]], "f64")], results=2, device="reference")
    assert_allclose(logs, -np.log(2), rtol=1e-15)
    assert_allclose(total, 1e9 + np.log(2), rtol=1e-15)


def test_errors_a_little_past_the_bound_fail():
    """Unstabilized, exp(-95) is a subnormal f32, which is off by 5e-5; exp(-80) is not."""
    source = NAMED.replace("f64", "f32")
    for low, status in [(-80, 0), (-95, 1)]:
        command = ["softmax-run", "-", "--device=cpu", "--check", "--skip=stabilize"]
        command.append(f"--input=[[{low}],[{low - 1}]]")
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        assert ("check failed" in done.stderr) == bool(status)


run_tests(globals())
