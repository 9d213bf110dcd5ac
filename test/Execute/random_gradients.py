#!/usr/bin/env python3
# RUN: %python %s --count=16

"""Differentiates random programs, half of them attention, and holds the gradients to NumPy."""

import argparse
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "test" / "Support"), str(ROOT / "benchmarks")]

import numpy as np  # noqa: E402
from adjoints import find_gradients  # noqa: E402
from formula_draws import Draw, is_in_range  # noqa: E402
from graphs import Graph, spell_linalg, spell_rows  # noqa: E402
from harness import DEVICE, FLOATS, decode, encode, run  # noqa: E402

ROUNDING = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 2.0**-24, "f64": 2.0**-53}
SMALLEST = {"f16": 2.0**-24}


def draw_graph(rng, dtype, climate, contracts):
    sizes = {d: rng.randint(1, 2) for d in "bh"[: rng.randint(0, 2)]}
    sizes |= {"i": rng.choice([1, 3, 17, 70] if contracts else [1, 3]), "j": rng.randint(2, 150)}
    if contracts:
        sizes |= {d: rng.choice([8, 16, 40, rng.randint(1, 40)]) for d in "de"}
    graph = Graph(sizes, "j", "de" * contracts, "f64" if dtype == "f64" else "f32")
    draw = Draw(rng, graph, dtype, climate)
    draw.contraction(rounds=False) if contracts else draw.row_formula()
    return graph


def check(seed, device):
    """Gives the kind of program."""
    rng = random.Random(seed)
    dtype, climate, contracts = rng.choice(FLOATS), rng.choice(["mild", "far"]), seed % 2 == 0
    numbers = np.random.default_rng(seed)
    while True:
        with np.errstate(all="ignore"):
            g = draw_graph(rng, dtype, climate, contracts)
            spans = [g.get_output_dims(y) for y in g.outputs]
            stored = [
                encode(numbers.normal(0, 1, g.get_shape(dims)), y.dtype)
                for y, dims in zip(g.outputs, spans, strict=True)
            ]
            exact = find_gradients(g, list(map(decode, stored)))
        inputs = [x for x in g.get_inputs() if x.dtype != "i1"]
        is_tame = climate == "far" or all(map(is_in_range, g.get_live()))
        is_tame &= all(np.isfinite(y.value).all() for y in g.outputs)
        if is_tame and all(x in exact and (exact[x][1] < 6e4).all() for x in inputs):
            break

    is_linalg = rng.random() < 0.3 and not (contracts and dtype != g.compute)
    dynamic = "".join(d for d in g.domain if d not in g.side and rng.random() < 0.3)
    source = (spell_linalg if is_linalg else spell_rows)(g, dynamic)
    command = ["softmax-opt", "--softmax-differentiate"]
    derived = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert derived.returncode == 0, derived.stderr + source
    arrays = [x.detail for x in g.get_inputs()]
    arrays += [x.reshape([g.sizes[d] for d in dims]) for x, dims in zip(stored, spans, strict=True)]
    flags = [f"--entry={'main' if is_linalg else 'f'}_gradient"] + [
        f"--arch={rng.choice(['sm_80', 'sm_90a'])}"
    ] * (device != "cpu")
    found = run(derived.stdout, arrays, *flags, results=len(inputs), device=device, check=False)

    # A score is rounded at its own size, and attention rounds its weights and its saved result.
    scores = [x.operands[0] for x in g.get_live() if x.op == "math.exp"]
    largest = max(abs(x.value[np.isfinite(x.value)]).max(initial=0) for x in [*scores, *inputs])
    relative = ROUNDING[g.compute] * (200 + 8 * largest) + 3 * ROUNDING[dtype] * contracts
    for number, (x, own) in enumerate(zip(inputs, found, strict=True)):
        order = [g.order(x.dims).index(d) for d in x.dims]
        shape = [g.sizes[d] for d in g.order(x.dims)]
        value, terms = (each.reshape(shape).transpose(order) for each in exact[x])
        allowed = relative * (terms + terms.mean()) + ROUNDING[x.dtype] * abs(value)
        excess = abs(own - value) / (allowed + SMALLEST.get(x.dtype, 1e-30))
        assert (excess <= 1).all(), (
            f"gradient {number} is off by {excess.max():.3g} bounds\n{source}"
        )
    return "attention" if contracts else "rows"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--device", default=DEVICE, choices=("cpu", "emulator", "cuda"))
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    def attempt(seed):
        try:
            return check(seed, options.device)
        except AssertionError as error:
            print(f"seed {seed} failed: {error}", flush=True)
            return "failed"

    with ThreadPoolExecutor(options.jobs) as pool:
        counts = Counter(pool.map(attempt, range(options.first, options.first + options.count)))
    print(f"{options.device}: {', '.join(f'{n} {kind}' for kind, n in counts.items())}")
    return counts["failed"] > 0


sys.exit(main())
