# REQUIRES: cpu
# RUN: %python %s

# Where the CPU's attention changes course: widths of tiles, their ends, and several walks.

import numpy as np
import ops
from builder import define, empty, evaluate, given, join
from contractions import SCALED, SOFTMAX, SPELLINGS, attend, contract, operands, steps
from expect import expect, terms
from harness import in_parallel, run_tests
from numpy import nan
from numpy.testing import assert_allclose


def noise(*shape, dtype="f32"):
    return given(np.random.default_rng(shape).normal(0, 1, shape), dtype)


def test_every_width_of_a_tile():
    """With heads that runs and blocks of features divide, and that they do not."""
    sizes = [(2, 64, 12, 40, "bf16"), (7, 65, 18, 7, "f32"), (16, 33, 17, 19, "f16")]
    sizes += [(32, 63, 3, 9, "f32"), (70, 129, 8, 6, "f32"), (33, 70, 5, 5, "f64")]
    evaluate([ops.attention(*operands((), *each), bias=noise(*each[:2])) for each in sizes])


def test_a_dynamic_shape_chooses_its_tiles():
    def run(heads, queries):
        qkv = operands((heads,), queries, 70, 8, key_lead=(2,), dynamic=[0, 1])
        lengths = given(np.arange(heads) * 5 + 20, "i32", [0])
        evaluate([ops.attention(*qkv, lengths=lengths, causal=True, bottom_right=True)])

    in_parallel(lambda each: run(*each), [(2, 3), (10, 1), (4, 19), (2, 60)])


def test_layouts_under_a_wide_tile():
    """Heads that lie side by side; then transposed keys, and values with gaps."""
    result = ops.attention(*operands((2,), 20, 70, 18), causal=True)
    for layouts in [["18,36,1"] * 4, ["dense", "1260,1,70", "2520,-36,2+1"]]:
        evaluate([result], *(f"--internal-layout={each}" for each in layouts))


def test_keys_outside_the_window_of_a_tile_are_not_read():
    q, k, v = operands((), 64, 400, 8)
    options = {"bottom_right": True, "window_left": 100, "window_right": 0}
    spoiled = given(np.where(np.arange(400)[:, None] < 236, nan, v.array))
    found = evaluate([ops.attention(q, k, spoiled, **options)], check=False)[0]
    assert_allclose(found, attend(q, k, v, **options)[0], atol=1e-4)


def test_long_rows_keep_their_bounds():
    """Equal terms round the same way each time, and a slow rise moves the maximum in each tile."""
    keys = 1 << 17
    v = given(np.full((keys, 1), 0.7))
    cases = []
    for queries, top in [(1, 0), (17, 3)]:
        q, k = given(np.ones((queries, 1))), given(np.linspace(0, top, keys)[:, None])
        cases.append((ops.attention(q, k, v), v.array[0, 0]))
    expect(terms(0.7), cases, check=False)


def test_other_walks():
    """Two sums of values, a moment, a second maximum, and inputs of every span."""
    two = f"""{SCALED}; {SOFTMAX}; %t = arith.mulf %p, %v; %o = softmax.sum %t;
        %w = arith.mulf %v, %a; %u = arith.negf %w; %plain = softmax.sum %u;
        %y = arith.mulf %plain, %b; %r = arith.addf %o, %y"""
    entropy = f"""{SCALED}; {SOFTMAX}; %g = math.log %p; %h = arith.mulf %p, %g;
        %n = softmax.sum %h; %top = softmax.max %a; %t = arith.mulf %p, %v; %o = softmax.sum %t;
        %f = softmax.index 4; %i = arith.index_cast %f : index to i32;
        %x = arith.sitofp %i : i32 to f32; %y = arith.mulf %x, %top; %z = math.fma %n, %b, %y;
        %r = arith.addf %o, %z"""

    def run(queries):
        qkv = operands((2,), queries, 70, 8, 6, "f16")
        each = [(noise(queries, 70), "i, j"), (noise(6), "e")]
        shared = [(noise(70), "j"), (noise(2, queries, 6), "h, i, e")]
        values = [contract(steps(two), *qkv, *each), contract(steps(entropy), *qkv, *shared)]
        evaluate([*values, contract(steps(f"{SCALED}; {SPELLINGS['rounded']}"), *qkv)])

    in_parallel(run, [1, 19])


def test_no_sum_of_values_and_a_score_in_f64():
    q, k, v = inputs = operands((), 5, 70, 8)
    init = empty(given(np.zeros(5), "f64"))
    spans = ["i, d", "j, d", "j, e", "i"]
    maps = ", ".join(f"affine_map<(i, j, d, e) -> ({each})>" for each in spans)
    text = f"""softmax.rows axis 1 side [2, 3] maps [{maps}]
        ins({join(inputs, "name")} : {join(inputs, "type")}) outs({init.name} : {init.type}) {{
      ^bb0(%q: f32, %k: f32, %v: f32):
        %s = softmax.dot %q, %k : f32, f32 -> f64
        %m = softmax.max %s : f64
        softmax.yield %m : f64
      }}"""
    found = evaluate([define(text, [q, k, v, init], ((5,), "f64"))])[0]
    assert_allclose(found, (q.array @ k.array.T).max(1), rtol=1e-14)


run_tests(globals())
