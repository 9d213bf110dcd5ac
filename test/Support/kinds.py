"""One schedule of every kind, with a shape that it applies to."""

import os

from harness import run
from programs import PROGRAMS, instantiate

SMALL = "vector = 4, vectors = 2"
KINDS = {
    "in a warp": (f"{SMALL}, threads = 4, rows = 16, batch = 2, keep = exponentials", (70, 24, 1)),
    "in a block": (f"access = ragged, {SMALL}, threads = 128, keep = input", (5, 1001, 1)),
    "staged": (f"access = staged, {SMALL}, threads = 4, rows = 16, keep = input", (37, 7, 1)),
    "streamed": (f"access = ragged, {SMALL}, threads = 64, keep = nothing", (3, 2001, 1)),
    "cluster": (f"access = ragged, {SMALL}, threads = 64, blocks = 11, keep = input", (3, 5501, 1)),
    "workspace": (
        f"access = ragged, {SMALL}, threads = 64, blocks = 40, exchange = workspace, keep = input",
        (150, 20001, 1),
    ),
    "streamed workspace": (
        f"{SMALL}, threads = 64, blocks = 9, exchange = workspace, keep = nothing, elastic = true",
        (2, 30000, 1),
    ),
    "across rows": (f"lanes = row, {SMALL}, threads = 16, rows = 8, keep = input", (3, 21, 44)),
    "across rows, cluster": (
        f"lanes = row, {SMALL}, threads = 16, rows = 4, blocks = 5, keep = exponentials",
        (2, 150, 20),
    ),
    "across rows, workspace": (
        f"lanes = row, {SMALL}, threads = 16, rows = 4, blocks = 5, exchange = workspace, "
        "keep = nothing",
        (2, 700, 20),
    ),
    "scalar": ("vector = 1, vectors = 3, threads = 96, keep = nothing", (4, 700, 1)),
}


def get_attribute(kind):
    return f"#softmax.schedule<{KINDS[kind][0]}>"


def get_pairs(programs):
    """Each kind with each program that it is legal for: see (S15)."""
    return [
        (kind, program)
        for program in programs
        for kind in KINDS
        if program != "top_k" or not kind.startswith("across rows")
    ]


def expect_launched(kind, printed):
    """A green context may have no room for a cluster, and then runs the general schedule."""
    fell_back = "SOFTMAX_TEST_SMS" in os.environ and "cluster" in kind and "clusters" not in printed
    assert get_attribute(kind) in printed or fell_back, printed


def run_kind(kind, program, dtype, *flags, **options):
    """Checks a program against the reference, and that the schedule was the one launched."""
    chosen = PROGRAMS[program]
    rows, *others = KINDS[kind][1]
    # The reference takes long over a row program, so only softmax gets many long rows.
    shape = (rows if program == "softmax" or others[0] < 10000 else 5, *others)
    source, inputs = instantiate(chosen, shape, dtype, get_attribute(kind))
    results = run(source, inputs, "--explain", *flags, results=len(chosen.outputs), **options)
    expect_launched(kind, results.printed)
