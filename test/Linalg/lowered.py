# RUN: %python %s

# What --softmax-to-linalg gives, run by stock tools and held to the reference.

import re
from itertools import product

import numpy as np
import ops
from builder import evaluate, given
from family import get_means, get_separable
from harness import encode, in_parallel, peaked, run, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from programs import PROGRAMS, instantiate
from samples import get_special_rows, rising, spread
from stock import Stock

PLAIN, TILED = Stock("--softmax-to-linalg"), Stock("--softmax-to-linalg=tile=4")
FORMS = (PLAIN, TILED)
BUFFERIZE = "--one-shot-bufferize"


def test_every_named_op():
    cases = [
        (PLAIN, (3, 11, 2), "f32", False),
        (PLAIN, (2, 7, 5), "bf16", True),
        (TILED, (3, 11, 5), "f16", False),
        (TILED, (3, 9, 2), "f64", True),
        (Stock(BUFFERIZE, "--softmax-to-linalg=tile=4"), (2, 10, 3), "f32", True),
    ]
    for call, *case in cases:
        evaluate(get_separable(*case) + get_means(*case), call=call)


def test_row_programs_at_each_stage():
    online = ("--softmax-stabilize", "--softmax-fuse-online")
    cases = [
        (Stock(*online, "--softmax-to-linalg"), (2, 11, 3), "f32", True),
        (Stock("--softmax-stabilize", "--softmax-to-linalg=tile=4"), (2, 11, 3), "f16", False),
        (
            Stock(*online, "--softmax-schedule", "--softmax-to-linalg=tile=4"),
            (3, 0, 1),
            "f32",
            True,
        ),
    ]

    def check(pair):
        name, (call, shape, dtype, dynamic) = pair
        # An empty row has no largest element.
        if shape[1] or name != "top_k":
            source, inputs = instantiate(PROGRAMS[name], shape, dtype, dynamic=dynamic)
            run(source, inputs, results=len(PROGRAMS[name].outputs), call=call)

    in_parallel(check, product(PROGRAMS, cases))


def test_special_rows():
    x = given(spread([[1000, 1001, 1002], *get_special_rows("f32")], 11))
    chosen = given([0, 5, 10, -100, 10, 1, 0, 5], "i64")
    values = [ops.softmax(x), ops.log_softmax(x), ops.logsumexp(x), ops.entropy(x)]
    values += [ops.softmax(x, temperature=0.0), ops.softmax(x, zero_masked_rows=True)]
    values += [ops.cross_entropy(x, chosen, reduction="none"), *ops.partial_state(x)]
    values += ops.topk(given([[0, nan, -0.0, 2, nan, 0, 2], [-inf] * 6 + [1]]), 6)
    for call in FORMS:
        y, *_, order = evaluate(values, call=call)
        assert_allclose(y[0, ::5], [0.09003057, 0.24472847, 0.66524096], rtol=1e-6)
        assert_array_equal(order, [[1, 4, 3, 6, 0, 2], [6, 0, 1, 2, 3, 4]])


def test_empty_rows_and_rank_0():
    x, none = given(np.zeros((2, 0))), given(np.zeros((0, 3)), dynamic=(0,))
    values = [ops.logsumexp(x), ops.softmax(x), ops.softmax(none), ops.softmax(given(5.0))]
    values.append(ops.softmax(given(np.zeros((0, 9)))))
    values.append(ops.cross_entropy(x, given([-100, -100], "i64"), reduction="none"))
    for call in FORMS:
        assert_array_equal(evaluate(values, call=call)[0], [-inf, -inf])


def test_long_rows():
    x = given(np.concatenate([rising(30001), peaked((2, 30001))]))
    for call in (*FORMS, Stock("--softmax-to-linalg=tile=16 wide-sums=false")):
        evaluate([ops.softmax(x), ops.entropy(x)], call=call)


def test_several_axes_and_a_captured_scalar():
    source = """func.func @f(%x: tensor<?x3x6xf32>, %t: tensor<f32>, %o: tensor<3x2xf32>)
        -> (tensor<3x2xf32>, tensor<1x3xf32>) {
      %scale = tensor.extract %t[] : tensor<f32>
      %at = arith.constant 22 : index
      %init = tensor.empty() : tensor<1x3xf32>
      %y:2 = softmax.rows axes [0, 2] side 3 maps [affine_map<(a, r, b, k) -> (a, r, b)>,
          affine_map<(a, r, b, k) -> (r, k)>, affine_map<(a, r, b, k) -> (0, r)>]
          ins(%x : tensor<?x3x6xf32>) outs(%o, %init : tensor<3x2xf32>, tensor<1x3xf32>) {
      ^bb0(%in: f32):
        %s = arith.mulf %in, %scale : f32
        %top, %position = softmax.largest %s dim 3 : f32
        %k = softmax.index 3
        %length = softmax.size 0
        %far = arith.muli %k, %length : index
        %moved = arith.addi %position, %far : index
        %n = arith.index_cast %moved : index to i32
        %place = arith.sitofp %n : i32 to f32
        %places = softmax.side_sum %place dim 3 : f32
        %picked = softmax.gather %s at %at : f32
        %both = arith.addf %picked, %places : f32
        softmax.yield %place, %both : f32, f32
      }
      return %y#0, %y#1 : tensor<3x2xf32>, tensor<1x3xf32>
    }"""
    inputs = [encode(each, "f32") for each in (peaked((5, 3, 6)), -2, np.zeros((3, 2)))]
    for call in FORMS:
        run(source, inputs, results=2, call=call)


def test_only_results_are_as_large_as_the_input():
    shape = (3, 13, 2)
    values = [each for each in get_separable(shape) if each.sizes != shape]
    for call in FORMS:
        lowered = evaluate(values, call=call).printed
        dialects = set(re.findall(r"\b([a-z]+)\.[a-z_]+", lowered))
        assert dialects <= {"arith", "cf", "func", "linalg", "math", "scf", "tensor"}, dialects
        assert "tensor.empty() : tensor<3x2xf32>" in lowered
        assert "tensor.empty() : tensor<3x13" not in lowered, lowered


def test_a_bad_label_index_or_length_aborts():
    x, values = given([[1, 2, 3]] * 2), given([[0.5] * 2] * 2)
    cases = [
        ("label out of range", ops.cross_entropy(x, given([-100, 3], "i64"))),
        ("index out of", ops.topk_backward(x, values, given([[0, 1], [2, -1]], "i32"), values)),
        ("fewer than k", ops.topk(given([[1, 2, 3]], dynamic=[1]), 4)[0]),
    ]
    on_buffers = Stock(BUFFERIZE, "--softmax-to-linalg", "--canonicalize")
    for (what, value), form in product(cases, (*FORMS, on_buffers)):
        try:
            evaluate([value], call=form, check=False)
        except AssertionError as failure:
            # The runner aborts before it flushes the message, so that is sought in its input.
            assert "Program arguments: mlir-runner" in str(failure), failure
            message = ", ".join(map(str, what.encode()))
            assert message in str(failure), failure
        else:
            raise AssertionError(f"expected an abort for {value.lines[-1]}")


run_tests(globals())
