# UNSUPPORTED: cpu
# REQUIRES: emulator || gpu-clusters
# RUN: %python %s 0 320

# Draws legal schedules, programs, shapes and layouts at random. A failure names its seed, and
# `random_schedules.py SEED 1` repeats it.

import random
import re
import subprocess
import sys

from harness import FLOATS, in_parallel, run
from programs import PROGRAMS, instantiate

BYTES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
STEPS = ([], [], ["--skip=fuse-online"], ["--skip=stabilize,fuse-online"])


def draw_schedule(rng, dtype):
    lanes = rng.choice(["reduced", "reduced", "row"])
    adjacent, other = rng.choice([1, 2, 4, 8, 16, 32, 64, 96]), rng.choice([1, 1, 2, 3, 4])
    other *= max(32 // adjacent, 1)
    split = rng.random() < 0.5
    return {
        "lanes": lanes,
        "access": rng.choice(["aligned", "ragged", "staged"]) if lanes == "reduced" else "aligned",
        "vector": rng.choice([v for v in (1, 2, 4, 4, 8, 8) if v * BYTES[dtype] <= 16]),
        "vectors": rng.choice([1, 2, 3, 5]),
        "threads": adjacent if lanes == "reduced" else other,
        "rows": other if lanes == "reduced" else adjacent,
        "batch": 1 if split else rng.choice([1, 1, 2, 3, 4]),
        "blocks": rng.choice([2, 3, 7, 16]) if split else 1,
        "exchange": rng.choice(["cluster", "workspace"]) if split else "cluster",
        "keep": rng.choice(["exponentials", "input", "nothing"]),
        "elastic": rng.choice(["true", "false"]),
    }


def draw_shape(rng, s):
    """A shape that the schedule applies to, often at an end of its range."""
    along = s["lanes"] == "reduced"
    step = s["vector"] if along and s["access"] != "staged" else 1
    most = step * s["vectors"] * s["threads"] * s["blocks"]
    most = most * 3 if s["keep"] == "nothing" else most + (step - 1) * (s["access"] == "ragged")
    width = rng.choice([most, rng.randint(1, most), rng.randint(1, min(most, 20))])
    if s["access"] == "aligned":
        width = max(width // step, 1) * step
    rows = max(min(rng.randint(1, 3 * s["rows"] * s["batch"]), 30000 // width), 1)
    inner = rng.choice([1, 1, 3]) if s["vector"] == 1 else 1
    if not along:
        inner = rng.randint(1, rows) * s["vector"]
    return (max(rows // inner, rng.choice([1, 2])), width, inner)


def is_legal(source):
    done = subprocess.run(
        ["softmax-opt"], input=source, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 or "illegal schedule" in done.stderr, done.stderr
    return done.returncode == 0


def attempt(seed):
    """Runs one draw, and gives the kind of schedule if it was the one launched."""
    rng = random.Random(seed)
    dtype, program = rng.choice(FLOATS), rng.choice([*PROGRAMS.values(), PROGRAMS["softmax"]])
    while True:
        s = draw_schedule(rng, dtype)
        attribute = f"#softmax.schedule<{', '.join(f'{k} = {v}' for k, v in s.items())}>"
        source, inputs = instantiate(
            program, draw_shape(rng, s), dtype, attribute, rng.random() < 0.5
        )
        if is_legal(source):
            break
    # A small device makes the blocks of a cooperative launch take turns.
    flags = [f"--seed={seed}", f"--internal-resident-blocks={rng.choice([16, 40])}"]
    flags += rng.choice(STEPS)
    if s["access"] == "ragged" and len(inputs) == 1:
        flags += [f"--internal-layout=+{rng.randint(0, 70)}"] * 2
    try:
        printed = run(source, inputs, "--explain", *flags, results=len(program.outputs)).printed
    except AssertionError as error:
        # Fusion adds to the state, which may take a schedule over a limit.
        if "illegal schedule" in str(error):
            return None
        raise AssertionError(f"seed {seed}") from error
    launched = re.search(r"#softmax.schedule<.*>", printed)[0]
    if (
        f"vector = {s['vector']}, vectors = {s['vectors']}, threads = {s['threads']},"
        not in launched
    ):
        return None
    return s["lanes"], s["access"], s["exchange"] if s["blocks"] > 1 else "block"


first, count = map(int, sys.argv[1:])
kinds = in_parallel(attempt, range(first, first + count))
# The test is worth little if launches fall back to the general schedule.
assert kinds.count(None) <= count // 10, kinds.count(None)
assert count < 200 or len(set(kinds) - {None}) == 10, set(kinds)
