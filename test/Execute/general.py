# RUN: %python %s

# Row programs that no generator was written for, and that take the plain schedule.

import subprocess

import numpy as np
from harness import assert_fails, encode, run, run_tests, tensor
from numpy.testing import assert_allclose


def program(domain, axes, side, inputs, outputs, body, dynamic=""):
    """`inputs` has each name's subscripts and type. The body yields %r0, ... for `outputs`."""

    def type_of(dims, dtype="f32"):
        return tensor(["?" if d in dynamic else domain[d] for d in dims], dtype)

    def number(dims):
        return [list(domain).index(d) for d in dims]

    ins, outs = [type_of(*each) for each in inputs.values()], list(map(type_of, outputs))
    lines = []
    for d in dynamic:
        n, (name, (dims, _)) = next(x for x in enumerate(inputs.items()) if d in x[1][1][0])
        lines.append(f"%at_{d} = arith.constant {dims.index(d)} : index")
        lines.append(f"%n_{d} = tensor.dim %in_{name}, %at_{d} : {ins[n]}")
    for n, dims in enumerate(outputs):
        sizes = ", ".join(f"%n_{d}" for d in dims if d in dynamic)
        lines.append(f"%o{n} = tensor.empty({sizes}) : {outs[n]}")
    spans = [dims for dims, _ in inputs.values()] + outputs
    maps = ", ".join(f"affine_map<({', '.join(domain)}) -> ({', '.join(s)})>" for s in spans)

    def each(prefix):
        return ", ".join(f"%{prefix}{n}" for n in range(len(outputs)))

    signature = ", ".join(f"%in_{name}: {t}" for name, t in zip(inputs, ins, strict=True))
    return f"""func.func @f({signature}) -> ({", ".join(outs)}) {{
      {chr(10).join(lines)}
      {each("y")} = softmax.rows axes {number(axes)} side {number(side)} maps [{maps}]
          ins({", ".join(f"%in_{name}" for name in inputs)} : {", ".join(ins)})
          outs({each("o")} : {", ".join(outs)}) {{
      ^bb0({", ".join(f"%{name}: {dtype}" for name, (_, dtype) in inputs.items())}):
        {body}
        softmax.yield {each("r")} : {", ".join(["f32"] * len(outputs))}
      }}
      return {each("y")} : {", ".join(outs)}
    }}"""


def noise(*shape, size=1.0, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, size, shape).astype("f4")


def softmax(s):
    e = np.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def test_the_gradients_of_keys_and_values():
    """The row runs along the queries, which are read along two side dimensions."""
    spans = {"q": "id", "k": "jd", "v": "je", "do": "ie", "q2": "ic", "lse": "i", "delta": "i"}
    body = """%s = softmax.dot %q, %k dim 2 : f32, f32 -> f32
        %dp = softmax.dot %do, %v dim 3 : f32, f32 -> f32
        %shifted = arith.subf %s, %lse : f32
        %p = math.exp %shifted : f32
        %centred = arith.subf %dp, %delta : f32
        %ds = arith.mulf %p, %centred : f32
        %dk = arith.mulf %ds, %q2 : f32
        %r0 = softmax.sum %dk : f32
        %dv = arith.mulf %p, %do : f32
        %r1 = softmax.sum %dv : f32"""
    q, k, v, do = noise(11, 8), noise(7, 8), noise(7, 5), noise(11, 5)
    s = q.astype("f8") @ k.T
    p = softmax(s)
    lse, delta = np.log(np.exp(s).sum(-1)), (do * (p @ v)).sum(-1)
    domain, inputs = (
        {"j": 7, "i": 11, "d": 8, "e": 5, "c": 8},
        {n: (d, "f32") for n, d in spans.items()},
    )
    arrays = [q, k, v, do, q, lse.astype("f4"), delta.astype("f4")]
    for dynamic in ("", "ijde"):
        source = program(domain, "i", "dec", inputs, ["jc", "je"], body, dynamic)
        dk, dv = run(source, arrays, results=2)
        assert_allclose(dk, (p * (do @ v.T - delta[:, None])).T @ q, atol=2e-5)
        assert_allclose(dv, p.T @ do, atol=2e-5)


LOSS = """%s = softmax.dot %x, %w : bf16, bf16 -> f32
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %r0 = math.log %l : f32
    %at = arith.index_cast %label : i64 to index
    %r1 = softmax.gather %s at %at : f32"""
LAYER = {"x": ("id", "bf16"), "w": ("jd", "bf16"), "label": ("i", "i64")}


def test_the_logsumexp_of_an_output_layer():
    """Its logits are in the hundreds, and overflow as written."""
    arrays = [encode(noise(n, 4096, size=2), "bf16") for n in (3, 10)] + [np.array([9, 0, 10])]
    source = program({"i": 3, "j": 10, "d": 4096}, "j", "d", LAYER, ["i", "i"], LOSS)
    lse, hit = found = run(source, arrays, "--explain", results=2)
    assert lse.min() > 100 and (hit[:2] <= lse[:2]).all() and np.isnan(hit[2])
    assert "stabilized" in found.printed


def test_sizes_that_disagree():
    source = program({"i": 3, "j": 10, "d": 8}, "j", "d", LAYER, ["i", "i"], LOSS, "ijd")
    for rows, depth in [(3, 9), (3, 7), (4, 8), (2, 8)]:
        arrays = [encode(noise(*shape), "bf16") for shape in [(3, 8), (10, depth)]]
        arrays.append(np.zeros(rows, "i8"))
        assert_fails("size", run, source, arrays, results=2, check=False)


def test_a_mean_of_vectors_and_its_spread():
    """No dot product, and a sum of values that is not linear in them."""
    body = """%e = math.exp %s : f32
        %l = softmax.sum %e : f32
        %p = arith.divf %e, %l : f32
        %t = arith.mulf %p, %v : f32
        %r0 = softmax.sum %t : f32
        %off = arith.subf %v, %r0 : f32
        %r1 = softmax.dot %off, %off : f32, f32 -> f32
        %r2 = arith.mulf %p, %off : f32"""
    inputs = {"s": ("ij", "f32"), "v": ("je", "f32")}
    source = program({"i": 3, "j": 9, "e": 70}, "j", "e", inputs, ["ie", "ij", "ije"], body, "j")
    for keys in (9, 0):
        s, v = noise(3, keys) + 500, noise(keys, 70)
        mean, *_ = run(source, [s, v], results=3)
        assert_allclose(mean, softmax(s.astype("f8")) @ v if keys else 0 * mean, atol=1e-5)


def test_online_reductions_with_a_pivot_for_each_feature():
    body = """%half = arith.constant 0.5 : f32
        %place = softmax.index 1
        %size = softmax.size 2
        %keep = arith.cmpi ult, %place, %size : index
        %r0, %r1 = softmax.online_sum %s rate %half weight %w : f32
        %r2 = softmax.online_moment of %s, %w score %s mask %keep : f32
        %count = softmax.sum %half : f32
        %r3 = softmax.side_sum %count dim 2 : f32"""
    inputs = {"s": ("ije", "f32"), "w": ("j", "f32")}
    source = program({"i": 2, "j": 9, "e": 4}, "j", "e", inputs, ["ie", "ie", "ie", "i"], body)
    s = noise(2, 9, 4, size=50)
    top, _, _, count = run(source, [s, noise(9)], results=4)
    assert (top == s.max(1)).all() and (count == 18).all()


def test_linalg_comes_out_too():
    source = program({"i": 3, "j": 10, "d": 300}, "j", "d", LAYER, ["i", "i"], LOSS)
    command = ["softmax-opt", "--softmax-to-linalg"]
    lowered = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    assert "softmax." not in lowered.stdout
    arrays = [encode(noise(n, 300), "bf16") for n in (3, 10)] + [np.array([9, 0, 4])]
    assert_allclose(*(run(text, arrays, results=2) for text in (lowered.stdout, source)), rtol=1e-6)


run_tests(globals())
