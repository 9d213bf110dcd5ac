"""Attention in NumPy, inputs for it, and row programs that contract, written by hand."""

import numpy as np
from builder import Value, define, empty, given, join
from numpy import inf


def operands(lead, queries, keys, depth, features=None, dtype="f32", key_lead=None, dynamic=()):
    """Random q, k and v, whose scaled scores have a deviation of about 2."""
    key_lead = lead if key_lead is None else key_lead
    shapes = [(*lead, queries, depth), (*key_lead, keys, depth)]
    shapes.append((*key_lead, keys, features or depth))
    rng = np.random.default_rng([*lead, queries, keys, depth])
    return [given(rng.normal(0, 1.4, shape), dtype, dynamic) for shape in shapes]


def find_visible(shape, mask=True, lengths=inf, bottom_right=False, causal=False, **windows):
    """Which of the scores, of `shape`, are not hidden."""
    i, j = np.indices(shape[-2:])
    lengths = np.reshape(lengths, np.shape(lengths) + (1,) * (len(shape) - np.ndim(lengths)))
    lengths = np.clip(lengths, 0, shape[-1])
    ahead = j - i - bottom_right * (lengths - shape[-2])
    inside = (-ahead <= windows.pop("window_left", inf)) & (j < lengths)
    inside = inside & (ahead <= min(windows.pop("window_right", inf), 0 if causal else inf))
    assert not windows
    return np.broadcast_to(inside & (np.asarray(mask) != 0), shape)


def attend(q, k, v, change=lambda scores: scores, **options):
    """The result and the logsumexp in f64. `change` takes the scaled scores."""
    options = {name: x.array if isinstance(x, Value) else x for name, x in options.items()}
    q, k, v = q.array, k.array, v.array
    if q.ndim > 2 and k.shape[-3]:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    s = change(q @ k.swapaxes(-1, -2) * options.pop("scale", q.shape[-1] ** -0.5))
    s = s + options.pop("bias", 0)
    s = np.where(find_visible(s.shape, **options), s, -inf)
    top = s.max(-1, keepdims=True, initial=np.finfo("f8").min)
    total = np.exp(s - top).sum(-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return np.exp(s - top) @ v / np.maximum(total, 1), (top + np.log(total))[..., 0]


def contract(body, q, k, v, *others):
    """A row program over (h, i, j, d, e), for q, k and v of rank 3.

    Each of `others` is a value and its subscripts. The body has the dot product as %dot, the value
    as %v, the others as %a, %b, ..., and the constants %zero and %never. It defines %r. All of
    these are f32.
    """
    inputs, subscripts = zip((q, "h, i, d"), (k, "h, j, d"), (v, "h, j, e"), *others, strict=True)
    init = empty(Value((*q.sizes[:2], v.sizes[2]), "f32"))
    maps = ", ".join(f"affine_map<(h, i, j, d, e) -> ({s})>" for s in (*subscripts, "h, i, e"))
    names = ["q", "k", "v" if v.dtype == "f32" else "narrow", *"abc"]
    arguments = ", ".join(f"%{name}: {x.dtype}" for name, x in zip(names, inputs, strict=False))
    text = f"""softmax.rows axis 2 side [3, 4] maps [{maps}]
        ins({join(inputs, "name")} : {join(inputs, "type")}) outs({init.name} : {init.type}) {{
      ^bb0({arguments}):
        %zero = arith.constant 0.0 : f32
        %never = arith.constant 0xFF800000 : f32
        %dot = softmax.dot %q, %k : {q.dtype}, {k.dtype} -> f32
        {"" if v.dtype == "f32" else f"%v = arith.extf %narrow : {v.dtype} to f32"}
        {body}
        softmax.yield %r : f32
      }}"""
    return define(text, [*inputs, init], (init.sizes, "f32"))


def steps(text):
    """Lines of IR from `x = op a, b; ...`, where the type is f32 unless one is given."""
    lines = [line.strip() for line in text.split(";")]
    return "\n".join(
        line if " : " in line or "index" in line else f"{line} : f32" for line in lines
    )


SOFTMAX = "%e = math.exp %s; %l = softmax.sum %e; %p = arith.divf %e, %l"
MEAN = "%t = arith.mulf %p, %v; %r = softmax.sum %t"
QUOTIENT = (
    "%t = arith.mulf %e, %v; %o = softmax.sum %t; %l = softmax.sum %e; %r = arith.divf %o, %l"
)
# The ways to write attention, from the score %s.
SPELLINGS = {
    "mean": f"{SOFTMAX}; {MEAN}",
    "quotient": f"%e = math.exp %s; {QUOTIENT}",
    "shifted": f"%m = softmax.max %s; %d = arith.subf %s, %m; %e = math.exp %d; {QUOTIENT}",
    "shifted mean": f"""%m = softmax.max %s; %d = arith.subf %s, %m; %e = math.exp %d;
        %l = softmax.sum %e; %p = arith.divf %e, %l; {MEAN}""",
    "reciprocal": """%e = math.exp %s; %l = softmax.sum %e; %one = arith.constant 1.0;
        %n = arith.divf %one, %l; %t = arith.mulf %v, %e; %u = arith.mulf %n, %t;
        %r = softmax.sum %u""",
    "guarded": f"""%e = math.exp %s; %l = softmax.sum %e; %n = arith.divf %e, %l;
        %blind = arith.cmpf oeq, %l, %zero; %p = arith.select %blind, %zero, %n; {MEAN}""",
    "rounded": f"""{SOFTMAX}; %half = arith.truncf %p : f32 to f16;
        %back = arith.extf %half : f16 to f32; %t = arith.mulf %back, %v; %r = softmax.sum %t""",
    "from the logsumexp": f"""%e = math.exp %s; %l = softmax.sum %e; %g = math.log %l;
        %d = arith.subf %s, %g; %p = math.exp %d; {MEAN}""",
}
SCALED = "%c = arith.constant 0.25; %s = arith.mulf %dot, %c"
DISTANCE = """%i = softmax.index 1; %j = softmax.index 2; %ahead = arith.subi %j, %i : index;
    %far = arith.index_cast %ahead : index to i32; %gap = arith.sitofp %far : i32 to f32"""
# Ways to make %s from %dot and from %a, which has a number for each head.
SCORES = {
    "scaled": SCALED,
    "run-time scale": f"""{DISTANCE}; %x = arith.mulf %dot, %a;
        %seen = arith.cmpi sle, %j, %i : index; %s = arith.select %seen, %x, %never""",
    "capped with ALiBi": f"""{DISTANCE}; %c = arith.constant 8.0; %x = arith.divf %dot, %c;
        %y = math.tanh %x; %z = arith.mulf %y, %c; %w = arith.mulf %gap, %a;
        %s = arith.addf %z, %w""",
}
