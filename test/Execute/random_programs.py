#!/usr/bin/env python3
# REQUIRES: cpu || emulator || gpu-clusters
# RUN: %python %s --count=40 --keep=%t

"""Runs random programs under random schedules and layouts, against two oracles."""

import argparse
import math
import random
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "test" / "Support"), str(ROOT / "benchmarks")]

import numpy as np  # noqa: E402
import server  # noqa: E402
from as_written import count_agreeing  # noqa: E402
from formula_draws import CLIMATES, Draw, is_in_range  # noqa: E402
from graphs import Graph, spell_linalg, spell_rows  # noqa: E402
from harness import DEVICE, FLOATS, decode, run  # noqa: E402
from schedule_draws import draw_fields, draw_schedule, draw_shape, spell_schedule  # noqa: E402

STAGES = (["--skip=stabilize,fuse-online"], ["--skip=fuse-online"], [])
PASSES = ("--softmax-raise", "--softmax-decompose", "--softmax-stabilize", "--softmax-fuse-online")
MOST_ELEMENTS = 6000


def factor(rng, size, letters):
    """Dimensions whose sizes multiply to `size`."""
    first = rng.choice([n for n in range(1, 8) if size % n == 0])
    if rng.random() < 0.25:
        return {letters[0]: first, letters[1]: size // first}
    return {letters[0]: size} if size > 1 or letters[0] == "j" or rng.random() < 0.5 else {}


def is_promising(s):
    """Weeds out the commonest illegal draws. The verifier has the last word."""
    is_staged = s["access"] == "staged"
    if (is_staged or s["batch"] > 1) and (s["blocks"] > 1 or s["keep"] == "nothing"):
        return False
    if is_staged and s["rows"] * s["batch"] % s["vector"]:
        return False
    return s["access"] == "aligned" or s["vector"] > 1


def draw_row_domain(rng, dtype):
    shape, schedule = [math.inf], None
    while math.prod(shape) > MOST_ELEMENTS or not is_promising(schedule):
        # Most programs have an operand of the computing type, which limits the vector.
        schedule = draw_schedule(rng, dtype if dtype == "f64" or rng.random() < 0.3 else "f32")
        shape = draw_shape(rng, schedule)
    parts = zip(shape, ("hi", "jk", "mn"), strict=True)
    sizes = [each for size, letters in parts for each in factor(rng, size, letters).items()]
    if rng.random() < 0.1:
        rng.shuffle(sizes)
    return dict(sizes), "".join(d for d, _ in sizes if d in "jk"), "", spell_schedule(schedule)


def draw_contracting_domain(rng, dtype):
    fields, aligned = draw_fields(
        rng, rng.choice(["fma"] + ["mma", "wgmma"] * (dtype in ("f16", "bf16")))
    )
    depth, features = (rng.randrange(8, 41, 8) if aligned else rng.randint(1, 40) for _ in "de")
    sizes = {d: rng.randint(1, 2) for d in "bh"[: rng.randint(0, 2)]}
    sizes["i"] = rng.choice([1, 3, 17, 70])
    keys = max(MOST_ELEMENTS * 5 // math.prod(sizes.values()) // max(depth, features), 2)
    sizes.update(j=rng.randint(1, min(keys, 300)), d=depth, e=features)
    if rng.random() < 0.2:
        # Too deep for the form of attention.
        return sizes | {"i": min(sizes["i"], 3), "d": 257}, "j", "de", None
    return sizes, "j", "de", f"#softmax.tiles<{fields}>"


def draw_layout(rng, shape):
    """Padded, reversed or transposed, and offset."""
    order = list(range(len(shape)))
    if rng.random() < 0.2:
        rng.shuffle(order)
    strides, step = [0] * len(shape), rng.choice([1, 1, 1, 1, 2])
    for d in reversed(order):
        strides[d] = step * rng.choice([1] * 9 + [-1])
        step = step * shape[d] + rng.choice([0, 0, 1, 8])
    return f"--internal-layout={','.join(map(str, strides))}+{rng.choice([0, 0, 1, 3, 8])}"


def rewrite(source, passes):
    done = subprocess.run(
        ["softmax-opt", *passes], input=source, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"softmax-opt {' '.join(passes)}: {done.stderr}\n{source}"
    return done.stdout


class Case:
    """All that a seed decides, which is the same on every device."""

    def __init__(self, seed, climates):
        rng = random.Random(seed)
        self.seed, self.climate = seed, rng.choice(climates)
        self.is_linalg, self.contracts = rng.random() < 0.35, rng.random() < 0.2
        with np.errstate(all="ignore"):
            while not self.draw_graph(rng):
                pass
        g = self.graph
        dynamic = [d for d in g.domain if d not in g.side and rng.random() < 0.5]
        spell = spell_linalg if self.is_linalg else spell_rows
        self.source = spell(g, "".join(dynamic) if rng.random() < 0.4 else "")
        self.inputs = [x.detail for x in g.get_inputs()]
        spans = [x.dims for x in g.get_inputs()] + list(map(g.get_output_dims, g.outputs))
        self.flags = [f"--seed={seed}", f"--internal-resident-blocks={rng.choice([16, 40])}"]
        if rng.random() < 0.3:
            self.flags += [draw_layout(rng, [g.sizes[d] for d in dims]) for dims in spans]
        self.stages = STAGES if self.climate in ("mild", "masked") else STAGES[1:]
        self.gpu_stage = rng.choice([[], [], *self.stages])
        if rng.random() < 0.15:
            self.schedule = None

    def draw_graph(self, rng):
        dtype = rng.choice(FLOATS)
        draw_domain = draw_contracting_domain if self.contracts else draw_row_domain
        *domain, self.schedule = draw_domain(rng, dtype)
        self.graph = Graph(*domain, "f64" if dtype == "f64" else "f32")
        draw = Draw(rng, self.graph, dtype, self.climate)
        if self.contracts:
            draw.contraction(rounds=self.is_linalg and dtype != self.graph.compute)
        else:
            draw.row_formula()
        live = self.graph.get_live()
        # 0 * log(0) is NaN as written and 0 after the passes, and an underflow also gives a 0.
        if self.climate != "hostile" and any(map(multiplies_zero_by_infinity, live)):
            return False
        return self.climate in ("far", "steep", "floored") or all(map(is_in_range, live))

    def check(self, source, flags, device, keep):
        """What the run printed, and the share of its values that an oracle has judged."""
        outputs, counts = self.graph.outputs, []

        def call(command):
            status, printed = server.call(command)
            if not status and self.climate != "hostile":
                files = (command[0].parent / f"out{n}.npy" for n in range(len(outputs)))
                try:
                    counts.append(count_agreeing(self.graph, [decode(np.load(f)) for f in files]))
                except AssertionError as error:
                    status, printed = 1, f"error: {error}"
            if status and "illegal schedule" not in printed:
                folder = keep / f"{self.seed}-{device}"
                shutil.copytree(command[0].parent, folder, dirs_exist_ok=True)
                words = [str(w).replace(str(command[0].parent), str(folder)) for w in command]
                errors = printed[max(printed.find("error"), 0) :]
                raise Failure(f"{errors[:1000].strip()}\n  softmax-run {shlex.join(words)}")
            return status, printed

        # The reference has no limit to its exponent, and a sum of masks overflows as written.
        options = {"device": device, "call": call, "check": self.climate != "floored"}
        flags = ["--explain", *self.flags, *flags]
        results = run(source, self.inputs, *flags, results=len(outputs), **options)
        tight = re.search(r"(\d+) of them are finite", results.printed)
        share = (int(tight[1]) if tight else counts[0]) / sum(y.size for y in results)
        return results.printed, share

    def run(self, device, keep):
        """Gives the traits of the case that are counted."""
        source, stages, gpu_stage = self.source, self.stages, self.gpu_stage
        if self.climate == "hostile":
            source, stages, gpu_stage = rewrite(source, PASSES), STAGES[:1], STAGES[0]
        if device == "cpu":
            is_scheduled = False
            printed, share = [self.check(source, stage, device, keep) for stage in stages][-1]
        else:
            (printed, share), is_scheduled = self.run_scheduled(source, gpu_stage, device, keep)
        traits = {
            "passed": True,
            "contract": self.contracts,
            "take the plain schedule": self.graph.sizes.get("d", 0) > 256 and not self.is_linalg,
            "are linalg": self.is_linalg,
            "were stabilized": "stabilized" in printed,
            "were fused": "online form" in printed,
            "were given a legal schedule": is_scheduled,
            "prove little": share < 0.1,
        }
        return [trait for trait, holds in traits.items() if holds]

    def run_scheduled(self, source, stage, device, keep):
        if self.schedule:
            rows = rewrite(source, PASSES[:2]) if self.is_linalg else source
            pattern = r"(softmax\.rows[^{]*?) ins\("
            scheduled, count = re.subn(pattern, rf"\1 schedule {self.schedule} ins(", rows)
            try:
                return self.check(scheduled, stage, device, keep), count > 0
            except AssertionError as error:
                # Whether a schedule is legal depends on the state that the passes leave.
                assert "illegal schedule" in str(error), error
        return self.check(source, stage, device, keep), False


class Failure(Exception):
    pass


def multiplies_zero_by_infinity(node):
    if node.op != "arith.mulf":
        return False
    x, y = (operand.value for operand in node.operands)
    return ((abs(x) < 1e-30) & np.isinf(y) | (abs(y) < 1e-30) & np.isinf(x)).any()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--device", action="append", choices=("cpu", "emulator", "cuda"))
    parser.add_argument("--climate", action="append", choices=sorted(set(CLIMATES)))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, default=ROOT / "build" / "failures", metavar="DIR")
    options = parser.parse_args()
    seeds, is_good = range(options.first, options.first + options.count), True

    def attempt(seed, device):
        try:
            return Case(seed, options.climate or CLIMATES).run(device, options.keep)
        except (Failure, AssertionError) as error:
            print(f"seed {seed} failed on {device}: {error}", flush=True)
            return ["failed"]

    for device in options.device or [DEVICE]:
        with ThreadPoolExecutor(options.jobs) as pool:
            traits = pool.map(attempt, seeds, [device] * len(seeds))
            counts = Counter(trait for each in traits for trait in each)
        print(f"{device}: {', '.join(f'{n} {trait}' for trait, n in counts.items())}", flush=True)
        is_good &= not counts["failed"] and counts["prove little"] <= 2 + len(seeds) // 10
    return not is_good


sys.exit(main())
