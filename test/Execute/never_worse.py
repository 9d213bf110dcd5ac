# RUN: %python %s

# Programs that are right in plain IEEE arithmetic, and that a rewrite over the reals would spoil.

import re

import numpy as np
import ops
from as_written import as_written, count_agreeing
from builder import cast, evaluate, given
from contractions import attend, operands
from graphs import Graph, round_to, spell_linalg, spell_rows
from harness import DEVICE, LARGEST, run, run_tests
from numpy.testing import assert_allclose


def check(graph, spellings=(spell_rows, spell_linalg), dynamic=""):
    """Every value is finite as written, and no worse when compiled."""
    inputs = [x.detail for x in graph.get_inputs()]
    for spell in spellings:
        source = spell(graph, dynamic)
        found = run(source, inputs, "--explain", results=len(graph.outputs), check=False)
        assert count_agreeing(graph, found) == sum(y.size for y in found)
    return found


class Rows:
    """A graph of `width` logits in each row. A mask hides all of the first half, and one in 8."""

    def __init__(self, width=64, dtype="f32"):
        self.g = Graph({"i": 4, "j": width}, "j", "", dtype)
        self.rng, self.lowest = np.random.default_rng(width), -LARGEST[dtype]

    def input(self, size=1, mask=None, mean=0):
        x = self.rng.normal(mean, 1, self.g.get_shape("ij")) * size
        if mask:
            x[:, : x.shape[1] // 2] = x[:, 5::8] = mask
        return self.g.input("ij", x, self.g.compute)

    def softmax(self, x):
        """With its logarithm."""
        shifted = x - self.g.reduce("max", x)
        total = self.g.reduce("sum", shifted.then("math.exp"))
        return shifted.then("math.exp") / total, shifted - total.then("math.log")

    def check_sums(self, *terms):
        with np.errstate(all="ignore"):
            self.g.outputs = [self.g.reduce("sum", term) for term in terms]
        return check(self.g)


def count_sweeps(found):
    return max(map(int, re.findall(r"(\d+) sweeps? of each row", found.printed)))


def test_masks_that_cancel():
    for width, mask in [(64, -1e9), (5000, -LARGEST["f32"])]:
        r = Rows(width)
        x, y = r.input(mask=mask), r.input(mask=mask)
        (p, logp), (q, logq) = r.softmax(x), r.softmax(y)
        r.check_sums(logp - logq, logp - y, (logp - logq) * r.input(), p * x - q * y)


def test_a_divergence_takes_one_sweep_whichever_side_is_masked():
    for masked_too in (False, True):
        r = Rows(5000)
        x = r.input(mask=r.lowest if masked_too else None)
        (p, logp), (_, logq) = r.softmax(x), r.softmax(r.input(mask=r.lowest))
        found = r.check_sums(p * (logp - logq))
        assert count_sweeps(found) == 1, found.printed


def test_factors_that_keep_a_sum_in_range():
    for dtype in ("f32", "f64"):
        r = Rows(64, dtype)
        p, logp = r.softmax(r.input(mask=r.lowest))
        large = LARGEST[dtype] / 8
        found = r.check_sums(logp * 0.01, logp / 100, p * large, p * r.input(large / 4, mean=20))
        assert count_sweeps(found) == 1


def test_a_rate_that_keeps_a_sum_in_range():
    r = Rows()
    s = r.input(mask=r.lowest) * 0.01
    r.check_sums(s - r.g.reduce("sum", s.then("math.exp")).then("math.log"))


def test_a_naive_second_moment():
    r = Rows()
    x = r.input(mask=r.lowest)
    e = x.then("math.exp")
    total = r.g.reduce("sum", e)
    r.g.outputs = [r.g.reduce("sum", e * x * x) / total, x * (x * e) / total]
    check(r.g)


def test_weights_of_any_size():
    for width in (64, 40000):
        r = Rows(width)
        x = r.input(mask=r.lowest)
        p, logp = r.softmax(x)
        r.check_sums(p * x, p * x * x, p * x * logp, p * 1e30 * r.input(1e-36), p * r.input(1e-30))


def test_a_naive_mean_of_large_values():
    r = Rows()
    e = r.input(mean=-12).then("math.exp")
    r.g.outputs = [r.g.reduce("sum", e * r.input(1e37, mean=20)) / r.g.reduce("sum", e)]
    check(r.g)


def narrow(g, x, dtype="bf16"):
    return g.convert(g.convert(x, dtype), g.compute)


def test_a_rounding_that_is_meant():
    for wide, dtype in [("f32", "bf16"), ("f32", "f16"), ("f64", "f32")]:
        r = Rows(8, wide)
        g, x = r.g, r.input()
        e = x.then("math.exp")
        total = g.reduce("sum", e)
        g.outputs = [y - narrow(g, y, dtype) for y in (e / total, total.then("math.log"), total)]
        g.outputs += [
            (e - narrow(g, e, dtype)) / total,
            (narrow(g, e, dtype) / total).then("math.log"),
        ]
        assert all(y.any() for y in as_written(g))
        check(g)


def test_the_reference_rounds_too():
    x = given(np.random.default_rng(0).normal(0, 1, (4, 8)))
    p = ops.softmax(x)
    residue = p - cast("arith.extf", cast("arith.truncf", p, "bf16"), "f32")
    for device in (DEVICE, "reference"):
        exact, found = evaluate([p, residue], device=device, check=device != "reference")
        assert_allclose(found, exact - round_to(exact, "bf16"), atol=1e-7, rtol=0)


def test_a_rounded_exponential_is_still_stabilized():
    r = Rows(8)
    g, e = r.g, r.input(mean=200).then("math.exp")
    g.outputs = [narrow(g, e) / g.reduce("sum", e)]
    for spell in (spell_rows, spell_linalg):
        (found,) = run(spell(g, ""), [g.nodes[0].detail], check=False)
        assert_allclose(found, g.outputs[0].value.astype("f8"), rtol=1e-5)


def build_attention(dtype, size=1.0, change=lambda g, x: x):
    g = Graph({"i": 5, "j": 70, "d": 16, "e": 16}, "j", "de", "f32")
    rng = np.random.default_rng(0)
    q, k, v = (
        g.input(dims, rng.normal(0, deviation, g.get_shape(dims)), dtype)
        for dims, deviation in [("id", size / 4), ("jd", size), ("je", 1)]
    )
    s = g.dot(change(g, q), change(g, k))
    e = (s - g.reduce("max", s)).then("math.exp")
    return g, e, g.convert(v, "f32")


def test_factors_that_keep_a_dot_product_in_range():
    for size in (1e20, 1e-25):
        for factor in (lambda g: 1 / size, lambda g: g.input("", 1 / size, "f32")):  # noqa: B023
            g, e, v = build_attention("f32", size, lambda g, x, f=factor: x * f(g))
            g.outputs = [g.reduce("sum", e / g.reduce("sum", e) * v)]
            assert "attention" in check(g, [spell_linalg]).printed


def test_the_error_of_rounded_weights():
    g, e, v = build_attention("f32")
    p = e / g.reduce("sum", e)
    g.outputs = [g.reduce("sum", (p - narrow(g, p)) * v)]
    check(g)


def test_weights_that_are_rounded_for_the_product_alone_stay_online():
    g, e, v = build_attention("bf16")
    g.outputs = [g.reduce("sum", narrow(g, e) * v) / g.reduce("sum", e)]
    assert "online form" in check(g, [spell_rows]).printed


def test_attention_on_the_largest_and_on_tiny_values():
    for dtype, dynamic, size in [("f32", [], 1e37), ("bf16", [0], 1e37), ("bf16", [], 1e-30)]:
        q, k, v = operands((), 20, 700, 16, dtype=dtype, dynamic=dynamic)
        v = given((v.array + 20) * size, dtype, dynamic)
        found = evaluate(ops.attention(q, k, v, logsumexp="f32", causal=True, bottom_right=True))
        expected = attend(q, k, v, causal=True, bottom_right=True)
        assert_allclose(found[0], expected[0], rtol=1e-5 if dtype == "f32" else 1e-2)
        assert_allclose(found[1], expected[1], atol=1e-5)


run_tests(globals())
