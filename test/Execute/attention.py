# RUN: %python %s

# What softmax.attention means. Each result is held to the reference, within the contract, and to
# NumPy's formula, which is a second opinion on the options.

import numpy as np
import ops
from builder import evaluate, given
from contractions import SCORES, SPELLINGS, attend, contract, operands, steps
from expect import assert_within, count_launches, exactly, expect, terms
from harness import DEVICE, FLOATS, LARGEST, in_parallel, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose

# Far above the contract's bounds, and far below what one wrong key would do.
LOOSELY = {"f16": 1e-2, "bf16": 6e-2, "f32": 1e-4, "f64": 1e-11}


def check(cases, *flags):
    """Each case is q, k and v, and options. They share one function."""
    values = []
    for (q, k, v), options in cases:
        values += ops.attention(q, k, v, logsumexp="f64" if q.dtype == "f64" else "f32", **options)
    found = evaluate(values, *flags)
    exact = [result for qkv, options in cases for result in attend(*qkv, **options)]
    for value, x, y in zip(values, found, exact, strict=True):
        assert x.shape == y.shape, value.lines[-1]
        assert_allclose(x, y, rtol=0, atol=LOOSELY[value.dtype], err_msg=value.lines[-1])
    return found


def coin(shape, dynamic=()):
    return given(np.random.default_rng(shape).random(shape) < 0.7, "i1", dynamic)


def noise(shape, dtype="f32", dynamic=()):
    return given(np.random.default_rng(shape).normal(0, 2, shape), dtype, dynamic)


def test_every_option_at_once_in_every_type():
    def run(dtype):
        options = {"mask": coin((2, 1, 19, 45)), "bias": noise((4, 1, 45), dtype), "scale": 0.2}
        options |= {"lengths": given([45, 23], "i32"), "window_left": 17, "causal": True}
        qkv = operands((2, 4), 19, 45, 24, 8, dtype, key_lead=(2, 2))
        check([(qkv, options | {"bottom_right": True})])

    in_parallel(run, FLOATS)


def test_windows():
    wide, tall = operands((), 37, 150, 16, dtype="f16"), operands((), 150, 37, 8)
    cases = [
        (wide, {"causal": True}),
        (tall, {"causal": True, "bottom_right": True}),
        (wide, {"window_left": 0, "window_right": 70, "bottom_right": True}),
        (tall, {"window_left": 20, "window_right": 2**63 - 1}),
    ]
    check(cases)


def test_lengths_are_clamped():
    qkv = operands((3, 2), 3, 70, 8, dtype="bf16", key_lead=(3, 1))
    per_head = given([[-5, 0], [1, 69], [70, 2**40]], "i64")
    check([(qkv, {"lengths": per_head}), (qkv, {"lengths": given(33, "i32")})])


def test_a_bias_of_16_bits_on_hopper():
    """Its tiles come by the copy engine, unless they start at an odd key."""
    flags = ["--arch=sm_90a"] * (DEVICE != "cpu")
    qkv = operands((8, 4), 130, 264, 8, dtype="bf16")
    for options in [{}, {"causal": True, "bottom_right": True}]:
        check([(qkv, options | {"bias": noise((4, 130, 264), "bf16")})], *flags)


def test_odd_sizes():
    sizes = [(1, 1, 1, 1, "f32"), (65, 129, 5, 3, "f16"), (2, 33, 256, 72, "bf16")]
    in_parallel(lambda each: check([(operands((), *each), {})]), sizes)


def test_long_rows():
    """One with random scores, and one whose maximum keeps rising."""

    def run(dtype):
        qkv = operands((), 2, 2000, 8, dtype=dtype)
        check([(qkv, {}), (qkv, {"scale": 0.0, "bias": given(np.arange(2000) / 32, "f32")})])

    in_parallel(run, FLOATS)


def test_keys_that_the_batch_shares():
    check([(operands((2, 3, 2), 4, 9, 8, dtype="f16", key_lead=(1, 3, 2)), {})])


def test_empty_lengths():
    check([(operands((2,), queries, keys, 8), {}) for queries, keys in [(3, 0), (0, 3)]])


def test_dynamic_shapes():
    qkv = operands((2, 6), 5, 40, 16, dtype="f16", key_lead=(2, 2), dynamic=[0, 1, 2])
    options = {"mask": coin((6, 5, 40), [0, 2]), "bias": noise((2, 6, 1, 40), "f16", [0, 3])}
    options["lengths"] = given(np.arange(7, 41, 3).reshape(2, 6), "i32", [0, 1])
    check([(qkv, options)])
    # Splitting the heads into groups copies nothing.
    printed = check([(qkv, {"lengths": options["lengths"]})], "--explain").printed
    assert "workspace: 0 bytes" in printed, printed


def test_sizes_that_disagree_at_run_time():
    q, k, v = operands((4,), 2, 3, 8, key_lead=(2,), dynamic=[0, 1])
    three_heads = operands((3,), 2, 3, 8, dynamic=[0, 1])[1:]
    wrong = [
        ops.attention(q, *three_heads),
        ops.attention(q, k, given(np.zeros((2, 4, 8)), dynamic=[1])),
        ops.attention(q, k, v, mask=coin((1,), [0])),
    ]
    for value in wrong:
        with np.testing.assert_raises_regex(AssertionError, r"error: .*expect(s|ed) (size|the h)"):
            evaluate([value], check=False)


def test_strided_layouts():
    """Heads that lie side by side, as after a transpose; then nothing contiguous or aligned."""

    def run(layouts):
        qkv = operands((4,), 9, 21, 8, dtype="bf16", key_lead=(2,))
        check([(qkv, {"causal": True})], *(f"--internal-layout={each}" for each in layouts))

    transposed = ["8,32,1", "8,16,1", "8,16,1", "8,32,1", "1,4"]
    in_parallel(run, [transposed, ["+1", "168,1,21", "-168,-8,1+3", "200,20,2", "20,2"]])


def test_zero_and_negative_scales():
    qkv, mask = operands((), 5, 40, 8, dtype="f16"), coin((5, 40))
    check([(qkv, {"scale": scale, "mask": mask, "window_left": 1}) for scale in (0.0, -0.5)])


def test_special_rows():
    """Equal scores, so that each row gives the mean of the values that it sees."""

    def run(dtype):
        m = LARGEST[dtype]
        q, k = given(np.zeros((6, 8)), dtype), given(np.ones((3, 8)), dtype)
        v = given([[1], [2], [6]], dtype)
        rows = [[-inf] * 3, [-m] * 3, [m, -m, 0], [-inf, 0, 0], [0, nan, 0], [0, inf, 0]]
        wide = "f64" if dtype == "f64" else "f32"
        o, log = ops.attention(q, k, v, bias=given(rows, dtype), logsumexp=wide)
        o, log = evaluate([o, log])
        assert_within(terms(6), o[:, 0], [0, 3, 1, 4, nan, nan], dtype)
        assert_allclose(log, [-inf, np.log(3) - m, m, np.log(2), nan, inf], rtol=1e-6)
        assert o[0, 0] == 0

    in_parallel(run, FLOATS)


def test_a_row_of_the_lowest_bias_is_uniform():
    q, k, v = operands((), 2, 50, 8)
    result = ops.attention(q, k, v, bias=given([-LARGEST["f32"]]))
    expect(terms(2), [(result, np.tile(v.array.mean(0), (2, 1)))])


def test_scores_that_overflow_the_exponential():
    q, v = given([[1] + [0] * 7], "f16"), given(np.eye(3), "f16")
    k = given(np.outer([1000, 1001, 1002], np.ones(8)), "f16")
    found = evaluate([ops.attention(q, k, v, scale=1.0)])[0]
    assert_allclose(found, [[0.0900, 0.2447, 0.6652]], atol=1e-3)


def test_nothing_past_the_length_is_read():
    def case(dtype):
        q, k = given(np.ones((1, 8)), dtype), given([[0] * 8, [0] * 8, [nan] * 8], dtype)
        v = given(np.outer([1, 2, nan], np.ones(8)), dtype)
        return ops.attention(q, k, v, lengths=given(2, "i32")), 1.5

    expect(exactly, [case("f16"), case("f32")])


def test_65536_heads():
    if DEVICE == "cuda":
        check([(operands((65536,), 2, 3, 8, dtype=dtype), {}) for dtype in ("f16", "f32")])


def test_skipped_passes():
    cases = [(operands((), 18, 70, 16, dtype="bf16"), {"window_left": 5, "bottom_right": True})]
    for skipped in ("fuse-online", "stabilize,fuse-online"):
        check(cases, f"--skip={skipped}")


def test_changes_to_the_scores_are_fused():
    qkv, slopes = operands((3,), 9, 35, 16, 8, "f16"), given([0.5, 0, -0.25])
    a, (i, j) = slopes.array[:, None, None], np.indices((9, 35))
    changes = [
        ("capped with ALiBi", "guarded", lambda s: 8 * np.tanh(s / 8) + a * (j - i)),
        ("run-time scale", "shifted", lambda s: np.where(j <= i, s * a, -inf)),
    ]
    bodies = [steps(f"{SCORES[score]}; {SPELLINGS[rest]}") for score, rest, _ in changes]
    found = evaluate([contract(body, *qkv, (slopes, "h")) for body in bodies], "--explain")
    for result, (*_, change) in zip(found, changes, strict=True):
        assert_allclose(result, attend(*qkv, change, scale=1)[0], atol=LOOSELY["f16"])
    assert count_launches(found) <= len(changes), found.printed


def test_a_weight_of_0_masks_its_score():
    """As written this is exact, and it would be NaN with the pivot at 60."""
    body = """%e = math.exp %dot; %w = arith.mulf %e, %a; %l = softmax.sum %w;
        %t = arith.mulf %w, %v; %o = softmax.sum %t; %r = arith.divf %o, %l"""
    q, k, v = given([[[1]]]), given([[[60], [-60]]]), given([[[3, 0], [5, 0]]])
    expect(terms(5), [(contract(steps(body), q, k, v, (given([0, 1]), "j")), [[[5, 0]]])])


def test_a_factor_after_the_exponential_may_leave_the_range_of_f16():
    body = """%e = math.exp %dot; %w = arith.mulf %e, %a; %l = softmax.sum %w;
        %t = arith.mulf %w, %v; %o = softmax.sum %t; %r = arith.divf %o, %l"""
    q, k, v = (given(x, "f16") for x in ([[[1]]], [[[0], [0]]], [[[3, 0], [5, 0]]]))
    cases = [contract(steps(body), q, k, v, (given([w, w]), "j")) for w in (1e6, 1e-9)]
    expect(terms(5), [(case, [[[4, 0]]]) for case in cases])


run_tests(globals())
