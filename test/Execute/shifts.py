# RUN: %python %s

# The ops and attributes by which passes tell each other what they know, written by hand.

import numpy as np
from harness import encode, peaked, run, run_tests
from numpy.testing import assert_allclose, assert_array_equal


def program(body, side=False):
    """With `side`, it has a third dimension that no generator takes."""
    extra = ", %z: tensor<100xf32>" * side
    maps = ", ".join(f"affine_map<(i, j, k) -> ({dims})>" for dims in ("i, j", "k", "i, j"))
    head = f"side [2] maps [{maps}] ins(%x, %z : !t, tensor<100xf32>)" if side else "ins(%x : !t)"
    return f"""!t = tensor<3x?xf32>
    func.func @f(%x: !t{extra}) -> !t {{
      %y = softmax.rows axis 1 {head} outs(%x : !t) {{
      ^bb0(%s: f32{", %unused: f32" * side}):
        {body}
        softmax.yield %r : f32
      }}
      return %y : !t
    }}"""


def evaluate(body, x):
    """With a generator, and with the plain schedule."""
    x = encode(x, "f32")
    return [run(program(body), [x])[0], run(program(body, True), [x, np.zeros(100, "f4")])[0]]


def test_a_shift_is_0_at_the_maximum_whatever_its_rate():
    body = """%m = softmax.max %s : f32
        %p = softmax.pivot %m : f32
        %c = arith.constant {} : f32
        %r = softmax.shift %s, %p rate %c : f32"""
    x = [[1, 3, 3], [-np.inf] * 3, [-np.inf, 5, 4]]
    for found in evaluate(body.format("0.5"), x):
        assert_array_equal(found, [[-1, 0, 0], [-np.inf] * 3, [-np.inf, 0, -0.5]])
    for found in evaluate(body.format("0x7F800000"), x):
        assert_array_equal(found, [[-np.inf, 0, 0], [-np.inf] * 3, [-np.inf, 0, -np.inf]])


def test_headroom():
    body = """%n = softmax.size 1
        %h = softmax.headroom %n : f32
        %i = softmax.headroom inverse %n : f32
        %r = arith.addf %h, %i : f32"""
    for width, power in ((1, 8), (7, 32), (8, 64)):
        for found in evaluate(body, np.zeros((3, width))):
            assert_array_equal(found, np.full((3, width), power + 1 / power))


def test_afn_promises_no_small_argument():
    source = """func.func @f(%x: tensor<4xf32>, %o: tensor<4xf32>) -> tensor<4xf32> {
      %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                           iterator_types = ["parallel"]}
          ins(%x : tensor<4xf32>) outs(%o : tensor<4xf32>) {
      ^bb0(%a: f32, %b: f32):
        %e = math.exp %a fastmath<afn> : f32
        %r = arith.addf %e, %b : f32
        linalg.yield %r : f32
      } -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    x = encode([0, 88.5, 200, 1e4], "f32")
    (found,) = run(source, [x, np.zeros(4, "f4")], "--skip=stabilize", check=False)
    assert_allclose(found, [1, np.exp(88.5), np.inf, np.inf], rtol=2e-5)


def test_a_shift_in_arith_ops_is_fused_without_stabilizing():
    body = """%m = softmax.max %s : f32
        %d = arith.subf %s, %m : f32
        %e = math.exp %d : f32
        %l = softmax.sum %e : f32
        %r = arith.divf %e, %l : f32"""
    found = run(program(body), [encode(peaked((3, 50)), "f32")], "--skip=stabilize", "--explain")
    assert "into online form" in found.printed, found.printed


run_tests(globals())
