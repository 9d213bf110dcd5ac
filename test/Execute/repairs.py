# RUN: %python %s

# Compositions that overflow or cancel as they are written, and must not once they are compiled.

import formulas
import numpy as np
import ops
from builder import apply, generic, given, linalg
from expect import assert_fused, assert_within, expect, log_domain, probability, terms
from harness import in_parallel, run, run_tests
from numpy import inf, nan
from programs import PROGRAMS, Program, instantiate
from samples import logits, rising, uniform

SHAPE = (24, 1000)
# The reference takes a formula as it is written, so it is no witness for these.
EXTREMES = [-inf, -1e30, -1e4, -800, -104, -40, 0, 40, 104, 800, 1e4, 1e30, inf, nan]
SOFTPLUS = """%one = arith.constant 1.0 : f32
    %e = math.exp %a : f32
    %s = arith.addf %e, %one : f32
    %r = math.log %s : f32"""


def exp(x):
    return apply("math.exp", x)


def log(x):
    return apply("math.log", x)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def logaddexp(a, b):
    with np.errstate(invalid="ignore"):
        return np.logaddexp(a, b)


def get_elementwise_cases(x):
    a = x.array
    cases = [
        (log(sigmoid(x)), -logaddexp(0, -a)),
        (log(1 - sigmoid(x)), -logaddexp(0, a)),
        (log(1 + exp(x)), logaddexp(0, a)),
        (linalg("log", linalg("exp", x) + 1), logaddexp(0, a)),
    ]
    return cases + ([(generic(SOFTPLUS, x), logaddexp(0, a))] if x.dtype == "f32" else [])


def test_elementwise_on_ordinary_values():
    x, y = logits(SHAPE), uniform(SHAPE, -9, 9)
    for case in [*get_elementwise_cases(x), (log(exp(x) + exp(y)), logaddexp(x.array, y.array))]:
        assert_fused(expect(log_domain, [case], "--explain"), x.array)


def test_elementwise_on_extremes():
    for dtype in ("f32", "f64"):
        a, b = (given(each, dtype) for each in np.meshgrid(EXTREMES, EXTREMES))
        cases = get_elementwise_cases(given(EXTREMES, dtype))
        cases.append((log(exp(a) + exp(b)), logaddexp(a.array, b.array)))
        expect(log_domain, cases, check=False)


def test_log_of_softmax():
    x = logits(SHAPE)
    cases = [
        (log(ops.softmax(x)), formulas.log_softmax(x.array)),
        (linalg("log", ops.softmax(x, temperature=2)), formulas.log_softmax(x.array / 2)),
    ]
    for case in cases:
        assert_fused(expect(log_domain, [case], "--explain"), x.array)


def test_log_of_a_softmax_that_underflows():
    rows = [[0, -1024, -inf], [2048, 0, 1024]]
    inputs = [given(rows, dtype) for dtype in ("bf16", "f32", "f64")]
    exact = [[0, -1024, -inf], [0, -2048, -1024]]
    expect(log_domain, [(log(ops.softmax(x)), exact) for x in inputs], check=False)


LOG_SUM_EXP = """%e = math.exp %x : C
    %l = softmax.sum %e : C
    %out0 = math.log %l : C"""
SOFTMIN = """%n = arith.negf %x : C
    %e = math.exp %n : C
    %l = softmax.sum %e : C
    %out0 = arith.divf %e, %l : C"""
ENTROPY = """%e = math.exp %x : C
    %l = softmax.sum %e : C
    %total = math.log %l : C
    %logp = arith.subf %x, %total : C
    %p = math.exp %logp : C
    %term = arith.mulf %p, %logp : C
    %sum = softmax.sum %term : C
    %out0 = arith.negf %sum : C"""


def check_row_program(program, bound, formula):
    """On logits near 1000, where every exponential overflows or vanishes as it is written."""

    def check(x):
        source, inputs = instantiate(program, (*x.sizes, 1), x.dtype)
        inputs[0] = x.stored[..., None]
        results = run(source, inputs, "--explain")
        assert_within(bound, results[0][..., 0], formula(x.array, *inputs[1:]), x.dtype)
        assert_fused(results, x.array)
        # One sweep finds the maximum and the sums, and another writes if the result is a row.
        sweeps = "2 sweeps" if program.outputs[0][0] == "all" else "1 sweep"
        assert f"{sweeps} of each row" in results.printed, results.printed

    rows = logits(SHAPE).array + 1000
    in_parallel(check, [given(rows), given(-rows, "f64"), given(rising(20000)[[0, 1, 3]] + 1000)])


def test_log_of_a_sum_of_exponentials():
    program = Program([("all", "T")], [("row", "C")], LOG_SUM_EXP)
    check_row_program(program, log_domain, formulas.logsumexp)


def test_softmin():
    program = Program([("all", "T")], [("all", "C")], SOFTMIN)
    check_row_program(program, probability, lambda x: formulas.softmax(-x))


def test_entropy_by_its_definition():
    program = Program([("all", "T")], [("row", "C")], ENTROPY)
    check_row_program(program, terms(np.log(20000)), formulas.entropy)


def test_a_weighted_mean():
    check_row_program(PROGRAMS["weighted_mean"], terms(1, 30), lambda x, w: formulas.softmax(x) @ w)


run_tests(globals())
