"""The sampling ops, and what a sort in f64 makes of them."""

import numpy as np
from harness import decode, encode, run, tensor

TYPES = {"seed": "i64", "offset": "i64", "top_k": "i32"}
ORDER = ("seed", "offset", "temperature", "top_k", "top_p", "min_p")


def apply(op, x, dtype, settings, *flags, log_prob=False, is_static=False, **how):
    """Gives the op's results, which have agreed with the reference."""
    given = {name: settings[name] for name in ORDER if name in settings}
    shape = list(x.shape) if is_static else ["?"] * x.ndim
    wide = "f64" if dtype == "f64" else "f32"
    types = [tensor(shape, dtype)]
    types += [tensor(shape[: np.ndim(v)], TYPES.get(name, wide)) for name, v in given.items()]
    results = [tensor(shape[:-1], "i64"), tensor(shape[:-1], wide)][: 1 + log_prob]
    results = results if op == "sample" else [tensor(shape, wide)]
    names = ", ".join(f"%y{n}" for n in range(len(results)))
    arguments = ", ".join(f"%{name}: {t}" for name, t in zip(["x", *given], types, strict=True))
    source = f"""func.func @f({arguments}) -> ({", ".join(results)}) {{
      {names} = softmax.{op} %x axis -1 {" ".join(f"{name} %{name}" for name in given)}
          : {", ".join(types)} -> {", ".join(results)}
      return {names} : {", ".join(results)}
    }}"""
    arrays = [encode(x, dtype), *(encode(v, TYPES.get(name, wide)) for name, v in given.items())]
    return run(source, arrays, *flags, results=len(results), **how)


def find_kept(row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    order = np.argsort(-row, kind="stable")[: 1 if temperature == 0 else top_k or None]
    weights = np.exp((row[order] - row.max()) / (temperature or 1))
    before = np.cumsum(weights) - weights
    stays = (before < top_p * weights.sum() * (1 - 2**-22)) | (before == 0) | (top_p == 1)
    kept = np.zeros(len(row), bool)
    kept[order[stays & (weights >= min_p) & (weights > 0)]] = True
    return kept


def make_requests(width, dtype, rows=6):
    """Ordinary logits; few values; all equal; negative; flat around 0; mostly hidden."""
    rng = np.random.default_rng(width)
    x = rng.normal(size=(6, width)) * [[3], [1], [0], [4], [0.3], [2]] - [
        [0],
        [0],
        [1],
        [90],
        [0],
        [0],
    ]
    x[1] = x[1].round()
    x[5, rng.uniform(size=width) < 0.9] = -np.inf
    x[5, -1] = 1
    settings = {
        "temperature": [0.75, 1, 2, 1, 1, 0.5],
        "top_k": [50, 700, 0, 5, 0, width // 2],
        "top_p": [0.875, 0.5, 0.25, 1, 0.75, 1e-9],
        "min_p": [0, 0, 1, 0.125, 0, 0],
    }
    return decode(encode(x[:rows], dtype)), {name: each[:rows] for name, each in settings.items()}


def check_requests(width, dtype, *flags, rows=6, **how):
    x, settings = make_requests(width, dtype, rows)
    (p,) = apply("filtered_softmax", x, dtype, settings, *flags, **how)
    for n, row in enumerate(x):
        kept = find_kept(row, **{name: each[n] for name, each in settings.items()})
        assert ((p[n] > 0) == kept).all(), (width, dtype, n, (p[n] > 0).sum(), kept.sum())
    stream = {"seed": np.arange(rows) * 77, "offset": 3}
    tokens, logs = apply("sample", x, dtype, settings | stream, *flags, log_prob=True, **how)
    drawn = p[np.arange(rows), tokens.astype(int)]
    np.testing.assert_allclose(np.exp(logs), drawn, rtol=2e-5)
    assert drawn.all()
    return tokens


def check_ranking(shape, k, dtype, *flags, **how):
    x = decode(encode(np.random.default_rng(k).normal(size=shape) * 3, dtype))
    x[-1] = x[-1].round()
    given, values, places = tensor("??", dtype), tensor(("?", k), dtype), tensor(("?", k), "i64")
    source = f"""func.func @f(%x: {given}) -> ({values}, {places}) {{
      %p, %i = softmax.topk %x axis 1 k {k} : {given} -> {values}, {places}
      return %p, %i : {values}, {places}
    }}"""
    _, found = run(source, [encode(x, dtype)], *flags, results=2, **how)
    assert (found == np.argsort(-x, kind="stable")[:, :k]).all()
