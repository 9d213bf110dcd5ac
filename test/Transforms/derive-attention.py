# RUN: %python %s

# However attention is written, stabilizing and fusing derive one sweep with one product. What they
# cannot derive, they leave legal. The reference holds each result to the program as written.

import itertools
import re
import subprocess

import numpy as np
import ops
from builder import collect, evaluate, given, join
from contractions import SCALED, SCORES, SOFTMAX, SPELLINGS, contract, operands, steps
from harness import run
from numpy.testing import assert_allclose

QKV = operands((3,), 4, 5, 8, 3, "f16")
PER_HEAD = given([0.5, 0, -0.25]), "h"


def derive(values):
    """The reductions of each program after the passes, which must keep its numbers."""
    arguments = collect(values, "arguments")
    signature = ", ".join(f"{each.name}: {each.type}" for each in arguments)
    lines = "\n".join(collect(values, "lines"))
    source = f"""func.func @f({signature}) -> ({join(values, "type")}) {{
        {lines}\nreturn {join(values, "name")} : {join(values, "type")}\n}}"""
    passes = ["--softmax-decompose", "--softmax-stabilize", "--softmax-fuse-online"]
    derived = subprocess.check_output(["softmax-opt", *passes], input=source, text=True)
    inputs = [each.stored for each in arguments]
    after = run(derived, inputs, results=len(values), device="reference", check=False)
    before = evaluate(values, device="reference", check=False)
    for value, found, exact in zip(values, after, before, strict=True):
        assert_allclose(found, exact, rtol=2e-3, atol=1e-6, err_msg=value.lines[-1])
    pattern = r"softmax\.((?:online_|max|sum).*) :"
    return [re.findall(pattern, body) for body in derived.split("softmax.rows")[1:]]


def assert_one_sweep(reductions, what):
    assert len(reductions) == 2, (what, reductions)
    plain, weighted = sorted(reductions, key=len)
    assert re.fullmatch(rf"{plain} weight %\w+", weighted), (what, reductions)
    assert plain.startswith("online_sum"), (what, reductions)


def check_spellings():
    names = list(itertools.product(SCORES, SPELLINGS))
    bodies = [steps(f"{SCORES[score]}; {SPELLINGS[rest]}") for score, rest in names]
    derived = derive([contract(body, *QKV, PER_HEAD) for body in bodies])
    for name, reductions in zip(names, derived, strict=True):
        assert_one_sweep(reductions, name)


def check_the_named_op():
    mask, bias = given(np.tri(4, 5, -1), "i1"), given(np.linspace(-3, 3, 5))
    cases = [{"scale": scale, "mask": mask} for scale in (0.0, -2.0, 1.0)]
    cases.append({"bias": bias, "lengths": given([0, 2, 9], "i32"), "causal": True})
    results = [ops.attention(*QKV, logsumexp="f32", **options) for options in cases]
    for options, reductions in zip(cases, derive([x for r in results for x in r]), strict=True):
        assert_one_sweep(reductions, options)


def check_other_programs():
    """%a is a weight for each key, and %b a truth value."""
    weighted = "%e = math.exp %s; %w = arith.mulf %e, %a; %l = softmax.sum %w"
    bodies = [
        # The weight masks the score, and the value does not.
        f"{weighted}; %u = arith.mulf %a, %v; %t = arith.mulf %e, %u; %o = softmax.sum %t;"
        "%r = arith.divf %o, %l",
        f"{weighted}; %t = arith.mulf %e, %v; %u = arith.divf %t, %l; %r = softmax.sum %u",
        "%e = math.exp %s; %w = arith.select %b, %e, %zero; %u = arith.select %b, %v, %zero;"
        "%t = arith.mulf %e, %u; %o = softmax.sum %t; %l = softmax.sum %w; %r = arith.divf %o, %l",
        "%e = math.exp %s; %t = arith.mulf %e, %v; %o = softmax.sum %t; %n = math.absf %o;"
        "%r = math.log %n",
        # Fusing these would take a moment, or two products.
        f"{SOFTMAX}; %g = math.log %p; %w = arith.mulf %p, %g; %t = arith.mulf %w, %v;"
        "%r = softmax.sum %t",
        f"{SOFTMAX}; %w = arith.addf %p, %a; %t = arith.mulf %w, %v; %r = softmax.sum %t",
        # A product in f16 cannot be replaced by a rounded one.
        "%e = math.exp %s; %l = softmax.sum %e; %x = arith.truncf %e : f32 to f16;"
        "%y = arith.truncf %l : f32 to f16; %t = arith.mulf %x, %narrow : f16;"
        "%u = arith.divf %t, %y : f16; %w = arith.extf %u : f16 to f32; %r = softmax.sum %w",
    ]
    others = (given([0, 1, 2, 0, 1]), "j"), (given([1, 0, 1, 1, 0], "i1"), "j")
    derived = derive([contract(steps(f"{SCALED}; {body}"), *QKV, *others) for body in bodies])
    assert [len(each) for each in derived[4:6]] == [2, 2], derived
    assert not any("moment" in each for reductions in derived for each in reductions), derived


check_spellings()
check_the_named_op()
check_other_programs()
