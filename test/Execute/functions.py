# RUN: %python %s

# Every op of the math dialect, in each type, against the reference: in loops, and in a row program.

import itertools

import numpy as np
from harness import DEVICE, LARGEST, encode, in_parallel, run, tensor

UNARY = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc sin sinh tan
absf ceil floor round roundeven trunc sqrt rsqrt exp2 expm1 log log2 log10 log1p tanh"""
BINARY = ["math.atan2 %x, %y", "math.powf %x, %y", "arith.remf %x, %y", "math.copysign %x, %y"]
OTHERS = ["math.fma %x, %y, %x", "math.clampf %x to [%y, %y]"]
TESTS = ["isfinite", "isinf", "isnan", "isnormal"]
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -3, np.inf, -np.inf, np.nan, np.pi, np.pi / 2]
# No f64 is closer to a multiple of pi / 2. The CPU calls libm, whose cosine misses there.
HARDEST = 1e300 if DEVICE == "cpu" else 6381956970095103 * 2.0**797


def draw(dtype):
    rng = np.random.default_rng(0)
    largest = np.log(LARGEST[dtype]) * 0.999
    sizes = [np.exp(rng.uniform(-span, span, (2, 90))) for span in (0.01, 1, 3.3, 7, largest)]
    pairs = np.hstack(sizes) * rng.choice([1, 1, -1], (2, 450))
    hard = [[HARDEST, 1 + 2.0**-40, 710.4], [1e-300, 7e14, 108]] if dtype == "f64" else [[], []]
    pairs = np.hstack([pairs, np.transpose(list(itertools.product(SPECIAL, SPECIAL))), hard])
    return [encode(each, dtype) for each in pairs]


def define(lines, results, dtype, count):
    own, types = tensor([count], dtype), ", ".join(tensor([count], each) for each in results)
    names = ", ".join(f"%r{n}" for n in range(len(results)))
    body = "\n".join(lines)
    return f"""func.func @f(%x: {own}, %y: {own}) -> ({types}) {{
      {body}
      return {names} : {types} }}"""


def check_floats(dtype):
    inputs = draw(dtype)
    own = tensor(inputs[0].shape, dtype)
    ops = [f"math.{name} %x" for name in UNARY.split()] + BINARY + OTHERS
    lines = [f"%r{n} = {op} : {own}" for n, op in enumerate(ops)]
    lines.append(f"%r{len(ops)}, %r{len(ops) + 1} = math.sincos %y : {own}")
    lines += [f"%r{n} = math.{name} %x : {own}" for n, name in enumerate(TESTS, len(ops) + 2)]
    results = [dtype] * (len(ops) + 2) + ["i1"] * len(TESTS)
    run(define(lines, results, dtype, len(inputs[0])), inputs, results=len(results))


def check_vectors():
    x, y = (each[:256] for each in draw("f32"))
    for op in ("math.sin %a", "arith.remf %a, %b", "math.erfc %a"):
        line = f"""%r0 = softmax.rows axis 0 ins(%x, %y : !t, !t) outs(%x : !t) {{
        ^bb0(%a: f32, %b: f32):
          %c = {op} : f32
          softmax.yield %c : f32 }}"""
        run("!t = tensor<256xf32>\n" + define([line], ["f32"], "f32", 256), [x, y])


def check_integers():
    x, y = np.int32(list(itertools.product([-7, -1, 0, 1, 2, 96], [-3, -2, 0, 1, 5, 31]))).T
    ops = ["ipowi %x, %y", "absi %x", "ctlz %x", "cttz %x", "ctpop %x"]
    lines = [f"%r{n} = math.{op} : tensor<36xi32>" for n, op in enumerate(ops)]
    lines.append("%base = arith.sitofp %x : tensor<36xi32> to tensor<36xf32>")
    lines.append("%r5 = math.fpowi %base, %y : tensor<36xf32>, tensor<36xi32>")
    found = run(define(lines, ["i32"] * 5 + ["f32"], "i32", 36), [x, y], results=6)
    assert found[0][(x == -7) & (y == 5)] == -16807


checks = [check_vectors, check_integers]
checks += [lambda dtype=dtype: check_floats(dtype) for dtype in LARGEST]
in_parallel(lambda check: check(), checks)
