# RUN: %python %s

# Attention in linalg becomes one sweep with no matrix of scores, and what only looks like it stays.
# The reference holds each result to the linalg as written.

import re
import subprocess

from harness import run, run_tests
from numpy.testing import assert_allclose
from products import Products

# The keys, j, are as many as the depth, so a size does not tell them apart.
SIZES = {"b": 2, "g": 2, "r": 3, "h": 6, "i": 5, "j": 7, "d": 7, "e": 4, "u": 1}
PASSES = [f"--softmax-{name}" for name in ("raise", "decompose", "stabilize", "fuse-online")]
POSITIONS = """%row = linalg.index {}: index\n%column = linalg.index {} : index
    %i = arith.index_cast %row : index to i64\n%j = arith.index_cast %column : index to i64"""


def start(dims=("hid", "hjd", "hje"), dtype="f32", dynamic="", **sizes):
    p = Products(dynamic, **SIZES | sizes)
    return p, *(p.argument(each, dtype) for each in dims)


def derive(p, *results, tolerance=1e-5):
    source = p.finish(*results)
    derived = subprocess.check_output(["softmax-opt", *PASSES], input=source, text=True)
    options = {"results": len(results), "device": "reference", "check": False}
    found, exact = (run(text, p.get_inputs(), **options) for text in (derived, source))
    for x, y in zip(found, exact, strict=True):
        assert_allclose(x, y, tolerance, tolerance, err_msg=derived)
    return derived


def assert_found(p, *results, programs=1, count=1, **options):
    derived = derive(p, *results, **options)
    assert derived.count("softmax.rows") == programs, derived
    assert derived.count("softmax.dot") == count, derived
    assert "linalg." not in derived, derived
    reductions = re.findall(r"softmax\.(online_\w+|max|sum)\b", derived)
    assert reductions == ["online_sum"] * 2 * count, derived
    for weight in re.findall(r"weight (%\w+)", derived):
        if headroom := re.search(rf"{weight} = arith.mulf (%\w+),", derived):
            weight = headroom[1]
        assert weight.startswith("%arg") or f"{weight} = arith.extf %arg" in derived, derived
    return derived


def assert_left(p, *results):
    derived = derive(p, *results)
    assert "softmax.dot" not in derived, derived
    assert "softmax.online_sum" in derived, derived


def attend(p, scores, v, maximum="maximumf"):
    return p.product(p.softmax(scores, "j", maximum), v, scores.dims.replace("j", "e"))


def test_every_spelling_of_the_softmax():
    def linalg(p, s):
        empty = p.define("tensor.empty() : {t}", s.dims, s.dtype)
        text = f"linalg.softmax dimension(2) ins({s.name} : {{t}}) outs({empty.name} : {{t}})"
        return p.define(text + " -> {t}", s.dims, s.dtype)

    def named(p, s):
        text = f"softmax.softmax {s.name} axis -1 temperature 3.0 zero_masked_rows"
        return p.define(text + " : {t} -> {t}", s.dims, s.dtype)

    def tosa(p, s):
        e = p.apply("math.exp", p.apply("arith.subf", s, p.reduce("maximumf", s, "j", "-3.0e38")))
        inverse = p.apply("arith.divf", p.full("1.0", "hi"), p.reduce("addf", e, "j"))
        return p.apply("arith.mulf", e, inverse)

    spelled = [lambda p, s, m=m: p.softmax(s, "j", m) for m in ("maximumf", "maxnumf", "")]
    for n, softmax in enumerate([linalg, named, tosa, *spelled]):
        p, q, k, v = start(("hid", "hdj", "hje"), dynamic="hij" * (n % 2))
        weights = softmax(p, p.named("linalg.batch_matmul", q, k, "hij"))
        assert_found(p, p.named("linalg.batch_matmul", weights, v, "hie"))


def test_the_quotient_after_the_product_and_the_logsumexp():
    for dynamic in ("", "ij"):
        p, q, k, v = start(dynamic=dynamic, e=7)
        e = p.apply("math.exp", p.product(q, k, "hij"))
        total = p.reduce("addf", e, "j")
        logsumexp, wide = p.apply("math.log", total), p.map("", total, dims="hie")
        assert_found(p, p.apply("arith.divf", p.product(e, v, "hie"), wide), logsumexp)


def test_heads_that_are_grouped_transposed_and_collapsed():
    for dynamic in ("", "bij"):
        p, q, k, v = start(("bihd", "bjgd", "bjge"), "f16", dynamic)
        q = p.collapse(p.map("", q, dims="bhid"), "bh", "n")
        k, v = (
            p.collapse(p.collapse(p.map("", x, dims=dims), "gr", "h"), "bh", "n")
            for x, dims in [(k, "bgrdj"), (v, "bgrje")]
        )
        s = p.expand(p.named("linalg.batch_matmul", q, k, "nij"), "n", "bh")
        s = p.apply("arith.addf", p.convert("extf", s, "f32"), p.argument("hj"))
        weights = p.collapse(p.convert("truncf", p.softmax(s, "j"), "f16"), "bh", "n")
        o = p.expand(p.named("linalg.batch_matmul", weights, v, "nie"), "n", "bh")
        derived = assert_found(p, p.collapse(p.map("", o, dims="bihe"), "he", "c"), tolerance=1e-2)
        assert re.search(r"ins\(%\w+, %arg1, %\w+, %arg2 ", derived), derived


def test_pytorch_with_scaled_operands_and_a_row_that_sees_nothing():
    p, *operands = start(dtype="bf16")
    q, k, v = (p.convert("extf", x, "f32") for x in operands)
    q, k = (p.apply("arith.mulf", x, p.full("0.5", x.dims)) for x in (q, k))
    body = POSITIONS.format(1, 2) + "\n%c = arith.cmpi sge, %j, %i : i64"
    s = p.product(q, k, "hij")
    s = p.map(body + "\n%r = arith.select %c, %b, %a : f32", s, p.full("-inf", "ij"))
    hidden = p.map("%r = arith.cmpf oeq, %a, %b : f32", s, p.full("-inf", ""), dtype="i1")
    true = p.define("arith.constant dense<true> : {t}", "hi", "i1")
    blind = p.generic("%r = arith.andi %a, %out : i1", [hidden], true, "hij")
    weights = p.map(
        "%r = arith.select %b, %c, %a : f32", p.softmax(s, "j"), blind, p.full("0.0", "")
    )
    derived = assert_found(p, p.product(weights, v, "hie"))
    assert re.search(r"softmax.dot .* : bf16, bf16 -> f32", derived), derived
    assert "arith.cmpi slt" in derived and "2.500000e-01" in derived, derived


def test_a_mask_of_numbers_becomes_comparisons():
    p, q, k, v = start()
    outside = """%two = arith.constant 2 : i64\n%far = arith.addi %j, %two : i64
        %late = arith.cmpi sgt, %j, %i : i64\n%early = arith.cmpi slt, %far, %i : i64
        %c = arith.ori %late, %early : i1\n%r = arith.select %c, %b, %a : f32"""
    zero = p.full("0.0", "")
    band = p.map(f"{POSITIONS.format(0, 1)}\n{outside}", p.full("1.0", "ij"), zero)
    hidden = p.map("%r = arith.cmpf oeq, %a, %b : f32", band, zero, dtype="i1")
    s = p.product(q, k, "hij")
    s = p.map("%r = arith.select %b, %c, %a : f32", s, hidden, p.full("-inf", ""))
    derived = assert_found(p, attend(p, s, v))
    both = re.search(r"(%\w+) = arith.andi", derived)[1]
    assert f"arith.select {both}, " in derived and "arith.ori" not in derived, derived


def test_capped_scores_with_alibi_and_a_residual():
    p, q, k, v = start()
    s = p.apply("math.tanh", p.product(q, k, "hij", start=p.map("", p.argument("j"), dims="hij")))
    alibi = """%gap = arith.subi %j, %i : i64\n%x = arith.sitofp %gap : i64 to f32
        %y = arith.mulf %x, %b : f32\n%r = arith.addf %a, %y : f32"""
    s = p.map(f"{POSITIONS.format(1, 2)}\n{alibi}", s, p.argument("h"))
    assert_found(p, p.apply("arith.addf", attend(p, s, v), p.argument("ie")))


def test_positions_from_a_constant():
    p, q, k, v = start(i=7)
    i, j = (p.define(f"arith.constant dense<{list(range(7))}> : {{t}}", d, "i32") for d in "ij")
    body = "%seen = arith.cmpi sge, %b, %c : i32\n%r = arith.select %seen, %a, %d : f32"
    derived = assert_found(
        p, attend(p, p.map(body, p.product(q, k, "hij"), i, j, p.full("-inf", "")), v)
    )
    assert "dense" not in derived, derived


def test_weights_from_the_logsumexp():
    p, q, k, v = start()
    s = p.product(q, k, "hij")
    total = p.apply("math.absf", p.reduce("addf", p.apply("math.exp", s), "j"))
    weights = p.apply("math.exp", p.apply("arith.subf", s, p.apply("math.log", total)))
    assert_found(p, p.product(weights, v, "hie"))


def test_one_query():
    p, q, k, v = start(("bud", "bjd", "bje"))
    assert_found(p, attend(p, p.product(q, k, "buj"), v))


def test_formulas_that_were_fused_into_the_products():
    p, q, k, v = start()
    term = "%x = arith.addf %a, %c : f32\n%t = arith.mulf %x, %b"
    s = p.product(k, q, "hij", p.argument("d"), term=term)
    o = p.product(v, p.softmax(s, "j"), "hie", p.argument("e"), term=term)
    assert_found(p, o, programs=3)


def test_layers_that_share_a_mask():
    p, q = start(["hid"])
    mask = p.apply("math.absf", p.argument("ij"))
    results = []
    for _ in range(3):
        k, v = p.argument("hjd"), p.argument("hje")
        results.append(attend(p, p.apply("arith.addf", p.product(q, k, "hij"), mask), v))
    total = p.apply("arith.addf", results[0], results[1])
    assert_found(p, total, results[2], programs=3, count=3)


def test_a_long_residual_stream():
    p, x, k, v = start(("id", "jd", "jd"))
    for _ in range(40):
        weights = p.softmax(p.product(x, k, "ij"), "j")
        x = p.apply("math.tanh", p.apply("arith.addf", p.product(weights, v, "id"), x))
    assert_found(p, x, programs=40, count=40, tolerance=1e-3)


def test_probabilities_or_scores_with_another_user():
    for returned in (0, 1):
        p, q, k, v = start()
        s = p.product(q, k, "hij")
        weights = p.softmax(s, "j")
        assert_left(p, p.product(weights, v, "hie"), (s, weights)[returned])


def test_head_sizes_that_a_program_cannot_have():
    for options in ({"d": 257}, {"e": 257}, {"dynamic": "d"}, {"dynamic": "e"}):
        p, q, k, v = start(("id", "jd", "je"), **options)
        assert_left(p, attend(p, p.product(q, k, "ij"), v))


def test_a_softmax_along_the_queries():
    p, q, k, v = start(i=7)
    assert_left(p, p.product(p.softmax(p.product(q, k, "hij"), "i"), v, "hie"))


def test_scores_that_are_no_dot_product():
    p, q, k, v = start()
    term = "%x = arith.addf %a, %b : f32\n%y = math.tanh %x : f32\n%t = arith.mulf %y, %c"
    assert_left(p, attend(p, p.product(q, k, "hij", p.argument("d"), term=term), v))


def test_scores_that_are_also_read_transposed():
    p, q, k, v = start(("id", "jd", "je"), i=7)
    s = p.product(q, k, "ij")
    assert_left(p, attend(p, p.apply("arith.addf", s, type(s)(s.name, "ji", "f32")), v))


def test_exponentials_that_nothing_normalizes():
    p, q, k, v = start()
    derived = derive(p, p.product(p.apply("math.exp", p.product(q, k, "hij")), v, "hie"))
    assert "softmax.dot" not in derived, derived


def test_another_softmax_before_and_after():
    p, q, k, v = start()
    s = p.apply("arith.addf", p.product(q, k, "hij"), p.softmax(p.argument("ij"), "j", ""))
    derived = derive(p, p.softmax(attend(p, s, v), "e", ""))
    assert derived.count("softmax.dot") == 1 and derived.count("online_sum") == 4, derived


run_tests(globals())
