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
from schedule_draws import draw_schedule, draw_shape, spell_schedule

STEPS = ([], [], ["--skip=fuse-online"], ["--skip=stabilize,fuse-online"])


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
        attribute = spell_schedule(s)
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
