# RUN: %python %s

# The reference's attention: its numbers against NumPy's, and what --check accepts.

import numpy as np
import ops
from builder import evaluate, given
from contractions import SCALED, SPELLINGS, attend, contract, operands, steps
from harness import run_tests, tensor
from numpy import inf, nan
from numpy.testing import assert_allclose
from oracle import Program, named


def test_numbers():
    qkv = operands((2, 4), 7, 40, 5, 3, "f64", key_lead=(1, 2))
    rng = np.random.default_rng(0)
    cases = [
        {"causal": True, "mask": given(rng.random((2, 1, 7, 40)) < 0.5, "i1")},
        {"window_left": 2, "window_right": 3, "bias": given(rng.random((4, 1, 40))), "scale": -1.0},
        {"lengths": given([3, 50], "i32"), "causal": True, "bottom_right": True},
    ]
    for options in cases:
        values = ops.attention(*qkv, logsumexp="f64", **options)
        found = evaluate(values, device="reference", check=False)
        for x, y in zip(found, attend(*qkv, **options), strict=True):
            assert_allclose(x, y, rtol=0, atol=1e-13)


def test_numbers_of_a_row_program():
    qkv = operands((2,), 3, 9, 5, 4, "bf16")
    value = contract(steps(f"{SCALED}; {SPELLINGS['mean']}"), *qkv)
    found = evaluate([value], device="reference", check=False)
    assert_allclose(found[0], attend(*qkv, scale=0.25)[0], rtol=2e-7)


def both_forms(dtype, q, k, v):
    """The op with a scale of 1 and a result in f32, and the same as a row program."""
    inputs = [np.array([each], dtype) for each in (q, k, v)]
    result = tensor((1, 1, 1), "f32")
    operands = [given(x, {"f2": "f16", "f4": "f32"}[dtype]) for x in inputs]
    for number, operand in enumerate(operands):
        operand.name = f"%{number}"
    value = contract(steps(SPELLINGS["quotient"].replace("%s;", "%dot;")), *operands)
    body = "\n".join(value.lines).replace(f"{value.name} =", "%r0 =")
    op = named("attention %0, %1, %2 scale 1.0", inputs, result)
    return op, Program(body, inputs, [result])


def assert_bound(programs, exact, least, most):
    for program in programs:
        assert program.accepts([[[exact - least]]]), program.body
        assert not program.accepts([[[exact + most]]]), program.body


def test_each_term_is_as_a_probability():
    assert_bound(both_forms("f4", [[0]], [[0], [0]], [[1], [-1]]), 0, 3e-6, 5e-6)


def test_weights_are_rounded_to_the_type_of_the_values():
    assert_bound(both_forms("f2", [[0]], [[0], [0]], [[1], [-1]]), 0, 2**-11, 1.1 * 2**-11)


def test_weights_of_f16_underflow():
    keys, values = [[0], [-18]], [[0], [1024]]
    exact = 1024 * np.exp(-18)
    assert_bound(both_forms("f2", [[1]], keys, values), exact, exact, 1.1 * exact)
    assert_bound(both_forms("f4", [[1]], keys, values), exact, 4e-6 * exact, 2e-5 * exact)


def test_a_dot_product_that_cancels_keeps_its_error():
    forms = both_forms("f4", [[100, 100]], [[100, -100]] * 2, [[1], [-1]])
    error = 6 * 2**-24 * 20000
    assert_bound(forms, 0, error, 1.1 * error)


def test_a_hidden_nan_may_show_but_not_one_past_the_length():
    inputs = [np.float32(x) for x in ([[0]], [[0], [0]], [[1], [nan]])]
    result = tensor((1, 1), "f32")
    causal = named("attention %0, %1, %2 causal", inputs, result)
    assert causal.accepts([[1]]) and causal.accepts([[nan]]) and not causal.accepts([[2]])
    short = named("attention %0, %1, %2 lengths %3", [*inputs, np.int32(1)], result)
    assert short.accepts([[1]]) and not short.accepts([[nan]])
    plain = named("attention %0, %1, %2", inputs, result)
    assert plain.accepts([[nan]]) and not plain.accepts([[1]])


def test_extreme_biases_leave_a_tight_bound():
    inputs = [np.float32(x) for x in ([[1]], [[1], [2]], [[1], [3]])]
    for bias, exact in [(np.finfo("f4").min, 2), (-inf, 0)]:
        program = named(
            "attention %0, %1, %2 bias %3", [*inputs, np.float32(bias)], "tensor<1x1xf32>"
        )
        assert program.accepts([[exact]]) and not program.accepts([[exact + 1e-4]])


run_tests(globals())
