# RUN: %python %s

# Programs that contract, lowered by --softmax-to-linalg, run by stock tools and held to the
# reference.

import re

import numpy as np
import ops
from builder import evaluate, given
from contractions import SCALED, SOFTMAX, SPELLINGS, contract, operands, steps
from harness import run_tests
from numpy import nan
from numpy.testing import assert_allclose
from stock import Stock

PLAIN, TILED = Stock("--softmax-to-linalg"), Stock("--softmax-to-linalg=tile=4")
BUFFERED = Stock("--one-shot-bufferize", "--softmax-to-linalg=tile=4 wide-sums=false")


def test_every_option():
    cases = [
        (PLAIN, "f16", ()),
        (TILED, "f32", ()),
        (TILED, "f64", (0, 2)),
        (BUFFERED, "bf16", (2,)),
    ]
    for call, dtype, dynamic in cases:
        qkv = operands((2, 4), 5, 11, 8, 3, dtype, key_lead=(2, 2), dynamic=dynamic)
        options = {"mask": given(np.tri(5, 11, 7), "i1"), "bias": given(np.arange(11), dtype)}
        options |= {"lengths": given([11, 3], "i32"), "causal": True, "bottom_right": True}
        evaluate(ops.attention(*qkv, logsumexp=dtype, **options), call=call)


def test_values_past_the_length_and_no_keys():
    q, k, v = given([[1]]), given([[1], [1], [nan]]), given([[1], [2], [nan]])
    values = [
        ops.attention(q, k, v, lengths=given(2, "i32")),
        ops.attention(*operands((), 3, 0, 2)),
    ]
    for call in (PLAIN, TILED):
        mean, zeros = evaluate(values, call=call)
        assert_allclose(mean, [[1.5]])
        assert not zeros.any()


def test_programs_that_are_not_plain_attention():
    bodies = [
        SPELLINGS["reciprocal"],
        f"{SOFTMAX}; %w = arith.addf %p, %a; %t = arith.mulf %w, %v; %r = softmax.sum %t",
        # The entropy is a moment, and the mean of the values reads no score.
        f"""{SOFTMAX}; %g = math.log %p; %w = arith.mulf %p, %g; %n = softmax.sum %w;
            %u = arith.negf %v; %o = softmax.sum %u; %r = arith.addf %o, %n""",
    ]
    inputs = *operands((3,), 4, 9, 8, 3), (given(np.arange(9)), "j")
    for call in (PLAIN, TILED):
        evaluate([contract(steps(f"{SCALED}; {body}"), *inputs) for body in bodies], call=call)


def test_the_products_are_matmuls_and_tiles_hold_no_whole_row():
    value = ops.attention(*operands((), 5, 11, 8, 3))
    plain, tiled = (evaluate([value], call=call).printed for call in (PLAIN, TILED))
    bodies = [re.findall(r"= (\S+)", body) for body in re.findall(r"(?s)\^bb0(.*?)yield", plain)]
    products = [[op for op in body if op != "arith.extf"] for body in bodies]
    assert products.count(["arith.mulf", "arith.addf"]) == 2, plain
    assert "5x11" in plain and "5x11" not in tiled, tiled


run_tests(globals())
