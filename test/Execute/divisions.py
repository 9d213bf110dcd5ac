# RUN: %python %s

# An integer division by 0 is an error wherever it stands, and no other divisor is.

import numpy as np
from builder import evaluate, given
from contractions import contract, operands
from harness import DEVICE, assert_fails, in_parallel, peaked, run, run_tests

TYPES = "!x = tensor<?x?xf32>\n!d = tensor<?x?xi32>\n"
# Lanes past the end of a row hold 0 or 1, so one of the two divisors is 0 there.
BODY = """
  %one = arith.constant 1 : i32
  %hundred = arith.constant 100 : i32
  %less = arith.subi %n, %one : i32
  %q = arith.divsi %hundred, %n : i32
  %r = arith.remui %q, %less : i32
  %w = arith.sitofp %r : i32 to f32
  %t = arith.mulf %s, %w : f32
"""


def in_rows(divisor_map):
    return f"""
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, j)>,
      affine_map<(i, j) -> {divisor_map}>, affine_map<(i, j) -> (i, j)>]
      ins(%x, %d : !x, !d) outs(%x : !x) {{
  ^bb0(%s: f32, %n: i32): {BODY}
    %m = softmax.max %t : f32
    %z = arith.subf %t, %m : f32
    softmax.yield %z : f32
  }}"""


IN_LINALG = f"""
  %y = linalg.map ins(%x, %d : !x, !d) outs(%x : !x) (%s: f32, %n: i32, %old: f32) {{ {BODY}
    linalg.yield %t : f32
  }}"""
FUSED = IN_LINALG.replace("%y =", "%u =") + "\n%y = softmax.softmax %u axis 1 : !x -> !x"


def expect_error(source, inputs, message, device):
    assert_fails(message, run, source, inputs, device=device, check=False)


def test_divisors_from_tensors():
    def check(case):
        body, columns = case
        types = TYPES if columns > 1 else TYPES.replace("?xi32", "1xi32")
        source = f"{types}func.func @f(%x: !x, %d: !d) -> !x {{ {body}\nreturn %y : !x\n}}"
        x = peaked((5, 101)).astype("f4")
        divisors = np.random.default_rng(0).integers(2, 9, (5, columns), "i4")
        run(source, [x, divisors])
        divisors[3, -1] = 0
        for device in (DEVICE, "reference"):
            expect_error(source, [x, divisors], "division by 0", device)

    cases = [(in_rows("(i, j)"), 101), (in_rows("(i, 0)"), 1), (IN_LINALG, 101), (FUSED, 101)]
    in_parallel(check, cases)


def test_the_least_integer_wraps_around():
    source = f"""{TYPES}func.func @f(%a: !d, %b: !d) -> !d {{
      %q = arith.divsi %a, %b : !d
      return %q : !d
    }}"""
    (quotients,) = run(source, [np.int32([[-(2**31), 6]]), np.int32([[-1, -1]])])
    assert quotients.tolist() == [[-(2**31), -6]]


def attend_in_blocks(blocks, size="%a"):
    """Each query sees the keys of its own block, whose size is given for each head."""
    q, k, v = operands((2,), 12, 12, 8)
    k, v = (given(x.array, dynamic=[1]) for x in (k, v))
    body = f"""%i = softmax.index 1
        %j = softmax.index 2
        %size = arith.fptosi {size} : f32 to i64
        %width = arith.index_cast %size : i64 to index
        %own = arith.divui %i, %width : index
        %other = arith.divui %j, %width : index
        %all = softmax.size 2
        %beyond = arith.addi %all, %j : index
        %still = arith.remui %own, %beyond : index
        %same = arith.cmpi eq, %still, %other : index
        %s = arith.select %same, %dot, %never : f32
        %e = math.exp %s : f32
        %l = softmax.sum %e : f32
        %p = arith.divf %e, %l : f32
        %t = arith.mulf %p, %v : f32
        %r = softmax.sum %t : f32"""
    return contract(body, q, k, v, (given(blocks), "h"))


def test_divisors_in_attention():
    evaluate([attend_in_blocks([3, 5])])
    assert_fails("division by 0", evaluate, [attend_in_blocks([3, 0])], check=False)
    assert_fails("division by 0", evaluate, [attend_in_blocks([3, 5], "%dot")], check=False)


def test_a_divisor_from_sizes():
    source = f"""{TYPES}func.func @f(%x: !x, %d: !d) -> !x {{
      %c0 = arith.constant 0 : index
      %size = tensor.dim %d, %c0 : !d
      %y = softmax.rows axis 1 ins(%x : !x) outs(%x : !x) {{
      ^bb0(%s: f32):
        %j = softmax.index 1
        %q = arith.remui %j, %size : index
        %n = arith.index_cast %q : index to i32
        %w = arith.sitofp %n : i32 to f32
        softmax.yield %w : f32
      }}
      return %y : !x
    }}"""
    x = np.zeros((1, 4), "f4")
    assert run(source, [x, np.zeros((3, 1), "i4")])[0].tolist() == [[0, 1, 2, 0]]
    expect_error(source, [x, np.zeros((0, 1), "i4")], "arith.remui: division by 0", DEVICE)


run_tests(globals())
