# RUN: %python %s

# --check accepts what the contract allows, and nothing more.

import numpy as np
from harness import LARGEST, run_tests, tensor
from numpy import exp, inf, log, nan
from oracle import Program, named

M = LARGEST["f32"]
ONE, TWO, THREE = (tensor(shape, "f32") for shape in [(), (2,), (3,)])


def f32(*arrays):
    return [np.float32(each) for each in arrays]


def assert_bound(program, exact, bound):
    """Each element may be off by its bound, give or take the rounding of the test's values."""
    exact, bound = np.broadcast_arrays(np.float64(exact), bound)
    assert program.accepts(exact - 0.8 * bound), program.body
    for step in np.eye(exact.size).reshape(exact.size, *exact.shape):
        assert not program.accepts(exact + 1.2 * bound * step), (program.body, step)


def test_probabilities():
    p, gap = np.array([1, exp(-60)]), np.array([0, 60])
    bound = p * (4e-6 + 2e-7 * gap)
    assert_bound(named("softmax %0 axis 0", f32([0, -60]), TWO), p, bound)
    assert_bound(named("softmax %0 axis 0", [[0, -60.0]], (2,)), p, bound * 1e-8)
    cold = named("softmax %0 axis 0 temperature 0.5", f32([0, -30]), TWO)
    assert_bound(cold, p, bound + p * gap * 2**-23)
    half = named("softmax %0 axis 0", f32([0, 0]), "tensor<2xf16>")
    assert half.accepts([0.5 + 2**-11, 0.5]) and not half.accepts([0.5 + 2**-10, 0.5])
    assert not named("softmax %0 axis 0", f32([0, -inf]), TWO).accepts([1, 1e-45])


def test_logarithms():
    assert_bound(named("log_softmax %0 axis 0", f32([0, -1000]), TWO), [0, -1000], [4e-6, 4.04e-4])
    assert_bound(named("logsumexp %0 axis 0", f32([0, 0]), ONE), log(2), 4.28e-6)
    assert_bound(named("entropy %0 axis 0", f32([0, 0]), ONE), log(2), 4.28e-6)
    assert_bound(named("bce_with_logits %0, %1", f32([0, 0], [0, 1]), ONE), log(2), 4.28e-6)


def test_a_sum_adds_the_bounds_of_the_rows_that_it_keeps():
    inputs = [np.zeros((4, 2), "f4"), [0, 1, -100, 0]]
    total = named("cross_entropy %0, %1 axis 1 reduction sum", inputs, ONE)
    assert_bound(total, 3 * log(2), 3 * 4.28e-6)
    assert_bound(named("cross_entropy %0, %1 axis 1", inputs, ONE), log(2), 4.28e-6)


def test_terms_that_cancel():
    back = named("softmax_backward %0, %1 axis 0", f32([0.5, 0.5], [8, 8]), TWO)
    assert_bound(back, [0, 0], 8 * 4e-6)
    back = named("cross_entropy_backward %0, %1, %2 axis 0", [*f32([0, 0]), 0, *f32(1)], TWO)
    assert_bound(back, [-0.5, 0.5], [1.5 * 4e-6, 0.5 * 4e-6])
    kl = named("kl_divergence %0, %1 axis 0", f32([0, 0], [5, 5]), ONE)
    assert_bound(kl, 0, 2 * (1 + log(2)) * 4e-6)


def test_inherited_error():
    body = f"""%s = arith.mulf %0, %1 : {TWO}
      %r0 = softmax.softmax %s axis 0 : {TWO} -> {TWO}"""
    program = Program(body, f32([100, 100], [10, 10]), [TWO])
    assert_bound(program, [0.5, 0.5], 0.5 * (4e-6 + 2 * 1000 * 2**-23))
    # A mask's own error is huge, but its probability is still 0.
    for mask in (-1e9, -1e30):
        masked = Program(body.replace("mulf", "addf"), f32([1, 1], [0, mask]), [TWO])
        assert masked.accepts([1, 0]) and not masked.accepts([1, 1e-30])


def test_overflow():
    logs = named("log_softmax %0 axis 0", f32([M, -M, 0]), THREE)
    assert logs.accepts([0, -inf, -M]) and not logs.accepts([0, nan, -M])
    mean = named("cross_entropy %0, %1 axis 1", [*f32([[M, 0]] * 4), [1] * 4], ONE)
    assert [mean.accepts(each) for each in (M, inf, -inf, nan)] == [True, True, False, False]
    entropy = named("entropy %0 axis 0", f32([M, -M, 0]), ONE)
    assert [entropy.accepts(each) for each in (0, inf, nan)] == [True, False, False]


def test_a_probability_that_may_become_zero():
    for low, verdicts in [(-100, [True, True, False, False]), (-80, [False, True, False, False])]:
        kl = named("kl_divergence %0, %1 axis 0", f32([0, 0, low], [0, 0, -inf]), ONE)
        assert [kl.accepts(each) for each in (0, inf, 1, nan)] == verdicts
    back = named("logsumexp_backward %0, %1 axis 0", f32([0, -90], 1e20), TWO)
    assert back.accepts([1e20, 0]) and back.accepts([1e20, exp(-90) * 1e20])


def test_only_a_rounded_score_may_change_its_rank():
    x, results = f32([1, 1 + 2**-23, 0], [0.7, 0.7, 0.7]), [TWO, "tensor<2xi64>"]
    for scale, verdict in [("%0", False), ("%s", True)]:
        body = f"""%s = arith.mulf %0, %1 : {THREE}
          %r0, %r1 = softmax.topk {scale} axis 0 k 2 : {THREE} -> {", ".join(results)}"""
        program = Program(body, x, results)
        values, indices = program.evaluate()
        assert program.accepts(values, indices)
        assert program.accepts(values, [0, 1]) == verdict


def test_an_exponential_has_the_gap_of_its_row():
    matrix = "tensor<2x2xf32>"
    body = f"""%r0 = math.exp %0 : {matrix}
      %sum = linalg.reduce {{arith.addf}} ins(%r0 : {matrix}) outs(%1 : {TWO}) dimensions = [1]"""
    x = np.array([[0, -50], [30, 30]])
    bound = exp(x) * (1e-6 + 2e-7 * np.array([[0, 50], [0, 0]]))
    assert_bound(Program(body, f32(x, [0, 0]), [matrix]), exp(x), bound)


def test_a_long_reduction_is_held_to_the_contract():
    body = f"""%r0 = linalg.reduce {{arith.addf}} ins(%0 : tensor<4096xf32>) outs(%1 : {ONE})
      dimensions = [0]"""
    assert_bound(Program(body, f32(np.ones(4096), 0), [ONE]), 4096, 4096 * 2.12e-6)


def test_half_precision_may_round_between_ops_or_not():
    t = "tensor<2xf16>"
    body = f"""%p = arith.mulf %0, %0 : {t}
      %r0 = arith.divf %p, %0 : {t}"""
    x = np.float16([1.337, 3e-4])
    program = Program(body, [x], [t])
    assert program.accepts(x) and program.accepts(x * x / x)
    assert not program.accepts(x * [1.01, 1])


def test_what_cannot_be_known_is_not_demanded():
    body = f"""%one = arith.constant dense<1.0> : {TWO}
      %e = math.exp %0 : {TWO}
      %d = arith.addf %one, %e : {TWO}"""
    softplus = Program(f"{body}\n%r0 = math.log %d : {TWO}", f32([1000, 1e30]), [TWO])
    assert softplus.accepts([1000, 1e30]) and not softplus.accepts([inf, 1e30])
    body += f"""
      %s = arith.divf %e, %d : {TWO}
      %c = arith.subf %one, %s : {TWO}
      %r0 = math.log %c : {TWO}"""
    cancelled = Program(body, f32([0, 200]), [TWO])
    assert cancelled.accepts([-log(2), -200]) and not cancelled.accepts([-0.7, -200])


def test_the_square_of_a_difference_that_cancels():
    body = f"""%q = arith.divf %0, %0 : {TWO}
      %d = arith.subf %q, %1 : {TWO}
      %r0 = arith.mulf %d, %d : {TWO}"""
    square = Program(body, f32([3, 7], [1, 1]), [TWO])
    assert square.accepts([2.0**-48, 0]) and not square.accepts([2.0**-44, 0])


def test_a_comparison_that_rounding_may_turn():
    def choose(operands, thresholds):
        body = f"""%q = arith.divf %0, %0 : {TWO}
          %c = arith.cmpf oge, {operands} : {TWO}
          %r0 = arith.select %c, %0, %1 : tensor<2xi1>, {TWO}"""
        return Program(body, f32([3, 7], thresholds), [TWO])

    close = choose("%q, %1", [1, 1 - 2**-20])
    assert close.accepts([3, 7]) and close.accepts([1, 7]) and not close.accepts([3, 1 - 2**-20])
    assert not choose("%q, %q", [1, 1]).accepts([1, 7])
    assert not choose("%0, %1", [3, 7 + 2**-21]).accepts([3, 7])


def test_a_sum_of_positions_is_exact():
    body = f"""%s = arith.addf %0, %0 : {TWO}
      %c = arith.cmpf ole, %s, %1 : {TWO}
      %r0 = arith.select %c, %0, %1 : tensor<2xi1>, {TWO}"""
    masked = Program(body, f32([3, 7], [6, 13]), [TWO])
    assert masked.accepts([3, 13]) and not masked.accepts([6, 13])


run_tests(globals())
