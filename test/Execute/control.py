# RUN: %python %s

# Loops, branches, scalars and buffers, against NumPy and the reference.

import numpy as np
from harness import DEVICE, assert_fails, run, run_tests
from numpy.testing import assert_allclose, assert_array_equal

PRELUDE = """
!v = tensor<?xf32>
!m = tensor<?x?xf32>
#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
"""
CONSTANTS = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%zero = arith.constant 0.0 : f32
"""


def function(signature, body, others=""):
    return f"{PRELUDE}{others}func.func @f{signature} {{{CONSTANTS}{body}\n}}"


def logits(*shape):
    return np.random.default_rng(shape).uniform(-200, 200, shape).astype("f4")


def logsumexp(x, axis):
    return np.logaddexp.reduce(x.astype("f8"), axis, keepdims=True)


def softmax(x, axis=-1):
    return np.exp(x - logsumexp(x, axis))


def close(found, expected):
    assert_allclose(found, expected, rtol=2e-4, atol=1e-30)


def refused(source, inputs, message, results=1):
    assert_fails(message, run, source, inputs, results=results, check=False)


def test_a_loop_swaps_what_it_carries():
    source = function(
        "(%x: !m, %y: !m, %n: index) -> (!m, !m, f32)",
        """%r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y, %s = %zero)
            -> (!m, !m, f32) {
          %p = softmax.log_softmax %b axis 0 : !m -> !m
          %first = tensor.extract %a[%c0, %c0] : !m
          %next = arith.addf %s, %first : f32
          scf.yield %p, %a, %next : !m, !m, f32
        }
        return %r#0, %r#1, %r#2 : !m, !m, f32""",
    )
    for rounds in (0, 1, 3):
        a, b, total = logits(3, 5), logits(5, 3).T, 0
        found = run(source, [a, b, np.int64(rounds)], results=3)
        for _ in range(rounds):
            a, b, total = b - logsumexp(b, 0), a, total + a[0, 0]
        for each, expected in zip(found, (a, b, total), strict=True):
            assert_allclose(each, expected, atol=1e-4)
    refused(source, [logits(3, 5), logits(4, 5), np.int64(1)], "changes the size", results=3)


def test_a_while_loop_asks_a_tensor():
    source = function(
        "(%x: !v) -> (!v, i32)",
        """%none = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %most = arith.constant 0.99 : f32
        %r:2 = scf.while (%a = %x, %n = %none) : (!v, i32) -> (!v, i32) {
          %p = softmax.softmax %a axis 0 : !v -> !v
          %first = tensor.extract %p[%c0] : !v
          %more = arith.cmpf olt, %first, %most : f32
          scf.condition(%more) %a, %n : !v, i32
        } do {
        ^bb0(%a: !v, %n: i32):
          %twice = arith.addf %a, %a : !v
          %next = arith.addi %n, %one : i32
          scf.yield %twice, %next : !v, i32
        }
        return %r#0, %r#1 : !v, i32""",
    )
    scores, rounds = run(source, [np.float32([0.25, 0, 0])], results=2)
    assert (scores.tolist(), rounds) == ([8, 0, 0], 5)


def test_branches_choose_a_size():
    source = function(
        "(%x: !m, %which: index, %flag: tensor<i1>) -> !v",
        """%holds = tensor.extract %flag[] : tensor<i1>
        %y = scf.if %holds -> !m {
          %p = softmax.log_softmax %x axis 1 : !m -> !m
          scf.yield %p : !m
        } else {
          scf.yield %x : !m
        }
        %r = scf.index_switch %which -> !v
        case 4 {
          %rows = softmax.logsumexp %y axis 1 : !m -> !v
          scf.yield %rows : !v
        }
        default {
          %columns = softmax.logsumexp %y axis 0 : !m -> !v
          scf.yield %columns : !v
        }
        return %r : !v""",
    )
    x = logits(3, 7)
    for which, holds in [(4, False), (0, True), (-1, False)]:
        y = x - logsumexp(x, 1) * holds
        found = run(source, [x, np.int64(which), np.bool_(holds)])[0]
        assert_allclose(found, logsumexp(y, int(which == 4)).ravel(), atol=1e-4)


TILES = function(
    "(%x: !m, %tile: index, %end: index) -> !m",
    """%width = tensor.dim %x, %c1 : !m
    %r = scf.for %i = %c0 to %end step %tile iter_args(%a = %x) -> !m {
      %n = affine.min affine_map<(i)[tile, end] -> (tile, end - i)>(%i)[%tile, %end]
      %part = tensor.extract_slice %x[%i, 0] [%n, %width] [1, 1] : !m to !m
      %p = softmax.softmax %part axis 1 : !m -> !m
      %next = tensor.insert_slice %p into %a[%i, 0] [%n, %width] [1, 1] : !m into !m
      scf.yield %next : !m
    }
    return %r : !m""",
)


def test_tiles_of_changing_size():
    x = logits(11, 40)
    close(run(TILES, [x, np.int64(4), np.int64(11)])[0], softmax(x))


def test_a_check_in_a_loop_stops_the_work():
    refused(TILES, [logits(11, 40), np.int64(4000), np.int64(10**5)], "out of bounds")
    refused(TILES, [logits(11, 40), np.int64(0), np.int64(3)], "the step is not positive")


def test_an_exponential_passes_through_a_loop_and_a_branch():
    source = function(
        "(%x: !m, %n: index, %flag: i1) -> !m",
        """%e = math.exp %x : !m
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %e) -> !m {
          %product = arith.mulf %a, %e : !m
          %chosen = scf.if %flag -> !m {
            %twice = arith.addf %product, %product : !m
            scf.yield %twice : !m
          } else {
            scf.yield %product : !m
          }
          scf.yield %chosen : !m
        }
        %y = math.log %r : !m
        return %y : !m""",
    )
    x = logits(2, 5)
    for rounds, flag in [(0, False), (2, False), (200, True)]:
        found = run(source, [x, np.int64(rounds), np.bool_(flag)], "--strict")[0]
        close(found, x * (rounds + 1.0) + flag * rounds * np.log(2))


CACHE = function(
    "(%cache: !m, %new: !v, %at: tensor<i32>) -> (!m, !v)",
    """%narrow = tensor.extract %at[] : tensor<i32>
    %i = arith.index_cast %narrow : i32 to index
    %before = arith.subi %i, %c1 : index
    %width = tensor.dim %new, %c0 : !v
    %updated = tensor.insert_slice %new into %cache[%i, 0] [1, %width] [1, 1] : !v into !m
    %row = tensor.extract_slice %updated[%before, 0] [1, %width] [1, 1] : !m to !v
    return %updated, %row : !m, !v""",
)


def test_offsets_from_a_tensor():
    cache, new = logits(5, 6), logits(6)
    updated, row = run(CACHE, [cache, new, np.int32(3)], results=2)
    assert_array_equal(updated, np.r_[cache[:3], [new], cache[4:]])
    assert_array_equal(row, cache[2])
    # On a GPU this is a device-side assertion, which ends the context.
    if DEVICE != "cuda":
        refused(CACHE, [cache, new, np.int32(5)], "out of bounds", results=2)
        refused(CACHE, [cache, new, np.int32(0)], "out of range", results=2)


def test_scalars_of_each_type_and_a_size():
    source = function(
        "(%a: f16, %b: f64, %c: i8, %n: index) -> tensor<?xf64>",
        """%wide = arith.extf %a : f16 to f64
        %count = arith.sitofp %c : i8 to f64
        %sum = math.fma %wide, %b, %count : f64
        %y = tensor.splat %sum[%n] : tensor<?xf64>
        return %y : tensor<?xf64>""",
    )
    inputs = [np.float16(1.5), np.float64(0.25), np.int8(-3), np.int64(2)]
    assert run(source, inputs)[0].tolist() == [-2.625] * 2


def test_a_formula_on_buffers_across_a_call():
    helper = """func.func private @exponentiate(%x: memref<?x?xf32>, %e: memref<?x?xf32>) {
      linalg.exp ins(%x : memref<?x?xf32>) outs(%e : memref<?x?xf32>)
      return
    }
    """
    source = function(
        "(%x: memref<?x?xf32>, %out: memref<?xf32>)",
        """%rows = memref.dim %x, %c0 : memref<?x?xf32>
        %width = memref.dim %x, %c1 : memref<?x?xf32>
        %e = memref.alloc(%rows, %width) : memref<?x?xf32>
        call @exponentiate(%x, %e) : (memref<?x?xf32>, memref<?x?xf32>) -> ()
        linalg.fill ins(%zero : f32) outs(%out : memref<?xf32>)
        linalg.reduce {arith.addf} ins(%e : memref<?x?xf32>) outs(%out : memref<?xf32>)
            dimensions = [1]
        linalg.log ins(%out : memref<?xf32>) outs(%out : memref<?xf32>)
        memref.dealloc %e : memref<?x?xf32>
        return""",
        helper,
    )
    x = logits(3, 9)
    close(run(source, [x, logits(3)])[0], logsumexp(x, 1).ravel())


def test_a_loop_writes_rows_of_a_buffer():
    row = "memref<9xf32, strided<[1], offset: ?>>"
    source = function(
        "(%x: memref<4x9xf32>, %n: index)",
        f"""scf.for %i = %c0 to %n step %c1 {{
          %row = memref.subview %x[%i, 0] [1, 9] [1, 1] : memref<4x9xf32> to {row}
          linalg.softmax dimension(0) ins(%row : {row}) outs(%row : {row})
        }}
        return""",
    )
    x = logits(4, 9)
    close(run(source, [x, np.int64(3)])[0], np.r_[softmax(x[:3]), x[3:]])


def test_a_nested_module():
    source = """module { module @inner {
      func.func private @g(%x: tensor<2xf32>) -> tensor<2xf32> {
        %y = softmax.softmax %x axis 0 : tensor<2xf32> -> tensor<2xf32>
        return %y : tensor<2xf32>
      }
      func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
        %y = call @g(%x) : (tensor<2xf32>) -> tensor<2xf32>
        return %y : tensor<2xf32>
      } }
      func.func private @g(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }
    }"""
    assert run(source, [np.float32([500, 500])])[0].tolist() == [0.5, 0.5]


run_tests(globals())
