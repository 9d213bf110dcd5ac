#!/usr/bin/env python3
# REQUIRES: cpu || emulator || gpu-clusters
# RUN: %python %s --count=40
# In these, the exponents of a tensor that passes between programs all cancel.
# RUN: %python %s --seed 1908 2519
# In this one, a mask comes between a guard and the quotient by it.
# RUN: %python %s --seed 19802
# In this one, a guard is all that log1p takes.
# RUN: %python %s --seed 17904

"""Holds random formulas and their gradients, at logits up to 1e4, against the reference."""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "test" / "Support"), str(ROOT / "benchmarks")]

import numpy as np  # noqa: E402
from grammar import Formula, describe  # noqa: E402
from grammar_linalg import Speller  # noqa: E402
from harness import DEVICE, Failure, run  # noqa: E402


def attempt(seed, device, keep):
    """The share of the values that the reference could judge, or None for a failure."""
    formula = Formula(seed)
    spelled, count = Speller(formula), len(formula.results)
    try:
        results = run(
            spelled.source, spelled.inputs, "--strict", "--explain", results=count, device=device
        )
    except Failure as failure:
        message = failure.printed[re.search("error|PLEASE|$", failure.printed).start() :][:300]
        print(f"seed {seed} failed on {device}: {message}\n{describe([formula.value])}", flush=True)
        if keep:
            (keep / str(seed)).mkdir(parents=True, exist_ok=True)
            (keep / str(seed) / "f.mlir").write_text(spelled.source)
            for n, array in enumerate(spelled.inputs):
                np.save(keep / str(seed) / f"in{n}.npy", array)
        return None
    tight = re.search(r"(\d+) of them are finite", results.printed)
    return int(tight[1]) / sum(y.size for y in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, nargs="+", help="these seeds, in place of a range")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--device", default=DEVICE, choices=("cpu", "emulator", "cuda"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the files of failures")
    options = parser.parse_args()
    seeds = options.seed or range(options.first, options.first + options.count)
    with ThreadPoolExecutor(options.jobs) as pool:
        shares = list(pool.map(lambda seed: attempt(seed, options.device, options.keep), seeds))
    passed = [share for share in shares if share is not None]
    judged = sum(passed) / len(shares)
    print(f"{options.device}: {len(passed)} of {len(shares)} passed, {judged:.0%} of values tight")
    # Chosen seeds are no sample of the grammar.
    return len(passed) < len(shares) or (not options.seed and judged < 0.4)


sys.exit(main())
