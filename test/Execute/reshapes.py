# RUN: %python %s

# A reshape between an op and its producer or consumer costs no intermediate.

import re

import numpy as np
from harness import encode, peaked, run, run_tests

X = peaked((2, 4, 3000))
TYPES = {
    "!fine": "tensor<{a}x{b}x3000xf32>",
    "!half": "tensor<{a}x{b}x3000xbf16>",
    "!flat": "tensor<{n}x3000xf32>",
}
STATIC, DYNAMIC = {"a": 2, "b": 4, "n": 8}, {"a": "?", "b": "?", "n": "?"}


def check(source, inputs, *flags, sizes=STATIC, results=1):
    aliases = "".join(f"{name} = {text.format(**sizes)}\n" for name, text in TYPES.items())
    found = run(aliases + source, inputs, "--explain", *flags, results=results)
    assert int(re.search(r"workspace: (\d+)", found.printed)[1]) < X.size, found.printed


def test_a_cast_and_a_collapse_before_a_loss():
    source = """func.func @f(%x: !half, %labels: tensor<8xi64>) -> (tensor<f32>, !flat) {
      %wide = arith.extf %x : !half to !fine
      %flat = tensor.collapse_shape %wide [[0, 1], [2]] : !fine into !flat
      %loss, %dx = softmax.cross_entropy_with_grad %flat, %labels axis 1
          : !flat, tensor<8xi64> -> tensor<f32>, !flat
      return %loss, %dx : tensor<f32>, !flat
    }"""
    for sizes in (STATIC, DYNAMIC):
        check(source, [encode(X, "bf16"), np.arange(8) * 401], sizes=sizes, results=2)


def test_positions_in_a_slice_of_a_batch():
    source = """func.func @f(%x: !fine) -> (tensor<2x3xf32>, tensor<2x3xi64>, !flat) {
      %rows = tensor.collapse_shape %x [[0], [1, 2]] : !fine into tensor<2x12000xf32>
      %p, %i = softmax.topk %rows axis 1 k 3
          : tensor<2x12000xf32> -> tensor<2x3xf32>, tensor<2x3xi64>
      %flat = tensor.collapse_shape %x [[0, 1], [2]] : !fine into !flat
      %y = softmax.rows axis 1 ins(%flat : !flat) outs(%flat : !flat) {
      ^bb0(%s: f32):
        %row = softmax.index 0
        %count = softmax.size 0
        %both = arith.muli %row, %count : index
        %n = arith.index_cast %both : index to i32
        %place = arith.sitofp %n : i32 to f32
        %r = arith.addf %s, %place : f32
        softmax.yield %r : f32
      }
      return %p, %i, %y : tensor<2x3xf32>, tensor<2x3xi64>, !flat
    }"""
    dense = "--internal-layout=dense"
    layouts = ["--internal-layout=15020,3004,1", dense, dense, "--internal-layout=3001,1"]
    check(source, [encode(X, "f32")], *layouts, results=3)


def test_reshapes_around_a_softmax():
    source = """func.func @f(%x: !flat) -> !flat {
      %scale = arith.constant dense<0.5> : !flat
      %negated = arith.negf %x : !flat
      %s = arith.mulf %negated, %scale : !flat
      %fine = tensor.expand_shape %s [[0, 1], [2]] output_shape [2, 4, 3000] : !flat into !fine
      %p = softmax.softmax %fine axis 2 : !fine -> !fine
      %flat = tensor.collapse_shape %p [[0, 1], [2]] : !fine into !flat
      %y = math.log %flat : !flat
      return %y : !flat
    }"""
    check(source, [encode(100 * X.reshape(8, -1), "f32")])


def test_an_expanded_result():
    source = """func.func @f(%x: !flat) -> !fine {
      %p = softmax.softmax %x axis 1 : !flat -> !flat
      %fine = tensor.expand_shape %p [[0, 1], [2]] output_shape [2, 4, 3000] : !flat into !fine
      return %fine : !fine
    }"""
    check(source, [encode(X.reshape(8, -1), "f32")])


run_tests(globals())
