"""Runs attention under a schedule written by hand, and holds it to NumPy."""

import dataclasses
import subprocess

import numpy as np
import ops
import server
from builder import evaluate, given
from contractions import attend, operands
from harness import DEVICE

# For a weight and then for the result, each rounded to the type; in f32, the contract's bound for
# scores that lie within 20 of their maximum, and the dot product's own.
ROUNDING = {"f16": 2 * 2.0**-11 + 1e-5, "bf16": 2 * 2.0**-8 + 1e-5, "f32": 1e-5, "f64": 1e-13}
KINDS = {
    "fma": "engine = fma, queries = 16, keys = 32, warps = 4",
    "mma": "engine = mma, queries = 64, keys = 32, warps = 2",
    "one stage": "engine = mma, queries = 32, keys = 32, warps = 2, stages = 1",
    "unaligned": "engine = mma, queries = 32, keys = 16, warps = 2, stages = 3, aligned = false",
    "split": "engine = mma, queries = 16, keys = 16, warps = 1, stages = 3, split_until = 64",
    "wgmma": "engine = wgmma, queries = 128, keys = 64, warps = 8",
    "three warpgroups": "engine = wgmma, queries = 192, keys = 32, warps = 12, stages = 3",
}


def schedule_with(fields, call=server.call):
    """A `call` for `evaluate`, which gives its one row program a schedule."""

    def schedule_and_call(command):
        passes = ["--softmax-decompose", "--softmax-stabilize", "--softmax-fuse-online"]
        program = subprocess.check_output(["softmax-opt", command[0], *passes], text=True)
        assert program.count(" ins(") == 1
        command[0].write_text(program.replace(" ins(", f" schedule #softmax.tiles<{fields}> ins("))
        return call(command)

    return schedule_and_call


def run_tiled(fields, qkv, *flags, call=server.call, device=DEVICE, alone=False, **options):
    """Gives what --explain printed. Values past a length are NaN. `alone` asks for no logsumexp."""
    attribute = f"#softmax.tiles<{fields}>"
    q, k, v = qkv
    exact, logsumexp = attend(q, k, v, **options)
    size = attend(q, k, given(abs(v.array), "f64"), **options)[0]
    if "lengths" in options:
        poisoned = v.array
        for batch, length in enumerate(options["lengths"].array.astype(int)):
            poisoned[batch, :, length:] = np.nan
        v = dataclasses.replace(given(poisoned, v.dtype), sizes=v.sizes)
        v.arguments = [v]
    wide = "f64" if q.dtype == "f64" else "f32"
    results = (
        [ops.attention(q, k, v, **options)]
        if alone
        else ops.attention(q, k, v, logsumexp=wide, **options)
    )
    found = evaluate(
        results, "--explain", *flags, call=schedule_with(fields, call), device=device, check=False
    )
    case = f"{attribute} {results[0].lines[-1]}"
    assert attribute in found.printed, f"{case}\n{found.printed}"
    assert (abs(found[0] - exact) <= ROUNDING[q.dtype] * size).all(), case
    if not alone:
        np.testing.assert_allclose(found[1], logsumexp, rtol=1e-6, atol=1e-5, err_msg=case)
    return found.printed


def run_kind(kind, *flags, **settings):
    """Grouped heads, ragged tiles, a window, and a batch with no keys."""
    qkv = operands((3, 2), 70, 210, 24, 40, "bf16", key_lead=(3, 1))
    options = {"lengths": given([210, 0, 147], "i32"), "causal": True, "bottom_right": True}
    return run_tiled(KINDS[kind], qkv, *flags, window_left=130, **options, **settings)
