# RUN: %python %s

# linalg as frontends spell it, on inputs that overflow unless it is raised and stabilized.

import re
from dataclasses import replace

import numpy as np
from harness import encode, peaked, run, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose
from products import Products
from spelled import Program

SIZES = {"i": 5, "j": 37, "k": 37, "h": 3, "u": 1}


def check(program, *results, sweeps=None, arrays=None):
    """Compares with the reference, which evaluates the linalg as written."""
    shapes = [tuple(program.sizes[d] for d in x.dims) for x in program.arguments]
    arrays = arrays or [peaked(s, seed=n) + 200 * (n == 0) for n, s in enumerate(shapes)]
    inputs = [encode(a, x.dtype) for a, x in zip(arrays, program.arguments, strict=True)]
    found = run(program.finish(*results), inputs, "--explain", results=len(results))
    assert "raised" in found.printed, found.printed
    if sweeps:
        assert re.findall(r"sweeps? of each row: (.*)", found.printed) == sweeps, found.printed
    return found


def test_every_kind_of_maximum_on_every_axis():
    for dtype, maximum, dims, axes in [
        ("f32", "maximumf", "ij", "j"),
        ("f32", "maxnumf", "hji", "j"),
        ("bf16", "", "jk", "j"),
        ("f16", "maxnumf", "uj", "j"),
        ("f32", "", "hij", "hj"),
        ("f32", "maximumf", "j", "j"),
    ]:
        p = Program(**SIZES)
        check(p, p.softmax(p.argument(dims, dtype), axes, maximum), sweeps=["max and sum; write"])


def test_a_sum_in_f16_does_not_overflow():
    p = Program(j=70000)
    source = p.finish(p.softmax(p.argument("j", "f16"), "j"))
    assert_allclose(run(source, [np.zeros(70000, "f2")], check=False)[0], 1 / 70000, rtol=5e-3)


def test_log_of_softmax():
    p = Program(**SIZES)
    y = p.apply("math.log", p.softmax(p.argument("j"), "j"))
    x = -100.0 * np.arange(37)
    assert_allclose(check(p, y, arrays=[x])[0], x, atol=4e-6)


def test_a_maximum_that_is_replaced_where_it_is_not_finite():
    p = Program(i=5, j=2)
    x = p.argument("ij")
    finite = """%zero = arith.constant 0.0 : f32
        %finite = math.isfinite %a : f32
        %r = arith.select %finite, %a, %zero : f32"""
    top = p.map(finite, p.reduce("maximumf", x, "j"))
    total = p.reduce("addf", p.apply("math.exp", p.apply("arith.subf", x, top)), "j")
    y = p.apply("arith.addf", p.apply("math.log", p.apply("math.absf", total)), top)
    rows = [[1000, 1000], [-inf, -inf], [inf, 0], [nan, 0], [-inf, 3]]
    (found,) = check(p, y, arrays=[rows], sweeps=["max and sum"])
    assert_allclose(found, [1000 + np.log(2), -inf, inf, nan, 3], rtol=4e-7)


def test_intermediates_with_outside_users():
    p = Program(**SIZES)
    x = p.argument("ij")
    top = p.reduce("maxnumf", x, "j")
    e = p.apply("math.exp", p.apply("arith.subf", x, top))
    total = p.reduce("addf", e, "j", start="2.0")
    # This comes before the last op of the group, and is none of it.
    columns = p.reduce("maximumf", e, "i")
    check(p, p.apply("arith.divf", e, total), top, e, total, columns)


def test_an_op_that_needs_an_outside_user():
    p = Program(**SIZES)
    y = p.softmax(p.argument("ij"), "j", maximum="")
    check(p, p.apply("arith.subf", y, p.reduce("maximumf", y, "i")))


def test_a_weighted_mean_and_a_minimum():
    p = Program(**SIZES)
    x, w = p.argument("ij"), p.argument("j")
    e = p.apply("math.exp", x)
    top, bottom = p.reduce("addf", p.apply("arith.mulf", e, w), "j"), p.reduce("addf", e, "j")
    mean = p.apply("arith.divf", top, bottom)
    y = p.apply("arith.subf", mean, p.reduce("minimumf", x, "j"))
    check(p, y, sweeps=["max and sum"])


def test_a_chain_of_softmaxes():
    for maximum in ("maximumf", ""):
        p = Program(**SIZES)
        x = p.argument("ij")
        for axis in "jjjjjij":
            x = p.softmax(x, axis, maximum)
        assert "unstable" not in check(p, x).printed


def test_what_only_looks_like_softmax_keeps_its_meaning():
    p = Program(**SIZES)
    x, other = p.argument("jk"), p.argument("jk")
    e = p.apply("math.exp", x)
    total = p.reduce("addf", e, "k")
    crosswise = p.apply("arith.divf", e, type(total)(total.name, "k", "f32"))
    foreign = p.apply("arith.divf", p.apply("math.exp", other), total)
    padded = p.apply("arith.divf", e, p.reduce("addf", e, "k", start="1.0"))
    check(p, crosswise, foreign, padded, arrays=[peaked((37, 37), seed=n) for n in range(2)])


def test_the_largest_probability_starts_no_other_softmax():
    p = Program(**SIZES)
    e = p.apply("math.exp", p.argument("ij"))
    total = p.reduce("addf", e, "j")
    confidence = p.reduce("maximumf", p.apply("arith.divf", e, total), "j")
    check(p, confidence, p.apply("math.log", total))


def test_a_size_may_come_from_a_reader_that_moves():
    p = Products("i", **SIZES)
    e = p.apply("math.exp", p.argument("ij"))
    total = p.reduce("addf", e, "j")
    outer = p.map("", p.apply("arith.divf", e, total), dims="ijh")
    log = p.apply("math.log", total)
    check(p, outer, log, p.apply("arith.negf", log))


def test_a_sum_of_a_broadcast_keeps_its_length():
    p = Program(**SIZES)
    x = p.argument("ij")
    e = p.apply("math.exp", p.reduce("maximumf", x, "j"))
    total = p.reduce("addf", p.map("", e, dims="ih"), "h")
    check(p, p.softmax(x, "j"), total, arrays=[peaked((5, 37)) / 8])


def test_a_row_of_one_keeps_its_special_values():
    p = Program(**SIZES)
    y = p.softmax(p.argument("iu"), "u", maximum="")
    x = np.array([[-inf], [nan], [inf], [1000], [-1000]])
    assert_allclose(check(p, y, arrays=[x])[0].ravel(), [nan, nan, nan, 1, 1])


def test_a_division_may_follow_a_product_that_is_not_raised():
    for dynamic, keys in [("", "j"), ("ijh", "j"), ("", "u")]:
        p = Products(dynamic, **SIZES)
        e = p.apply("math.exp", p.argument("i" + keys))
        weighted = p.named("linalg.matmul", e, p.argument(keys + "h"), "ih")
        total = p.reduce("addf", e, keys)
        y = p.apply("arith.divf", weighted, p.map("", total, dims="ih"))
        assert "as significand and exponent" in check(p, y, p.apply("math.log", total)).printed


def test_only_a_plain_product_of_shares_stays_a_product():
    def divide(term="%t = arith.mulf %a, %b", start="0.0", axis="j", reread=False):
        p = Products(**{**SIZES, "i": 37})
        e = p.apply("math.exp", p.argument("ij"))
        y = p.product(e, p.argument("jk"), "ik", term=term, start=p.full(start, "ik"))
        total = p.reduce("addf", e, axis)
        total = p.map("", replace(total, dims="i" if axis == "j" else "k"), dims="ik")
        again = "%r = arith.addf %q, %a" if reread else "%r = arith.negf %q"
        y = p.map(f"%q = arith.divf %a, %b : f32\n{again} : f32", y, total)
        found = check(p, y, arrays=[peaked((37, 37), seed=n) * 20 ** (1 - n) for n in (0, 1)])
        return "terms one by one" not in found.printed

    assert divide()
    assert not divide(term="%t = arith.addf %a, %b")
    assert not divide(start="1.0")
    assert divide(reread=True)
    assert divide(axis="i")


run_tests(globals())
