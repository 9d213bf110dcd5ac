# UNSUPPORTED: cpu
# REQUIRES: emulator || gpu-clusters
# RUN: %python %s

# Attention under every kind of schedule, and under legal ones drawn at random.

import os
import random

import numpy as np
import ops
from builder import evaluate, given
from contractions import operands
from harness import DEVICE, LARGEST, in_parallel, run_tests
from schedule_draws import draw_fields
from tilings import KINDS, run_kind, run_tiled

DRAWS = int(os.environ.get("SOFTMAX_DRAWS", 9 if DEVICE == "emulator" else 90))


def test_every_kind():
    printed = in_parallel(lambda kind: run_kind(kind, "--internal-repeat=2"), KINDS)
    assert ["_rejoin" in each for each in printed] == [kind == "split" for kind in KINDS]


def test_blocks_that_stay_take_many_tiles():
    def check(case):
        heads, length, blocks = case
        qkv = operands((1, heads), length, length, 16, dtype="f16")
        fields = "engine = wgmma, queries = 64, keys = 64, warps = 4"
        run_tiled(fields, qkv, f"--internal-resident-blocks={blocks}", causal=True)

    # An odd number of tiles leaves the middle one without a partner. The pairs may end in a head.
    in_parallel(check, [(2, 170, 1), (4, 300, 5), (3, 256, 2), (7, 50, 2), (1, 130, 8)])
    if DEVICE != "emulator":
        run_tiled(KINDS["wgmma"], operands((1, 40), 1100, 1100, 16, dtype="f16"), causal=True)


def test_a_guess_at_the_pivot_may_fail():
    """The walk starts at the last key. It meets scores that are a little higher, or far higher."""

    def check(case):
        dtype, rise, base = case
        q, k, v = operands((1, 1), 20, 320, 8, dtype=dtype)
        rises = np.where(np.arange(320) < 200, np.arange(20)[:, None] * rise, 0)
        huge = given(np.sign(abs(v.array)) * LARGEST[dtype] / 1.1, dtype)
        for values in (v, huge):
            run_tiled(KINDS["wgmma"], (q, k, values), bias=given(base + rises, "f32"))

    in_parallel(check, [("bf16", 0.2, 0), ("f16", 0.7, 0), ("bf16", 9, -100), ("f16", 0.5, 900)])


def test_a_guess_needs_no_maxima():
    """With no bias and no logsumexp, only the sums tell that the scores have risen."""

    def check(case):
        dtype, rise, base = case
        v = operands((1, 1), 100, 640, 8, dtype=dtype)[2]
        q, k = np.zeros((1, 1, 100, 8)), np.zeros((1, 1, 640, 8))
        q[..., 0], k[..., 0] = np.arange(100) % 20 * rise, (639 - np.arange(640)) // 40
        q[..., 1], k[..., 1] = base, 16
        huge = given(np.sign(abs(v.array)) * LARGEST[dtype] / 1.1, dtype)
        for values, window in ((v, {}), (huge, {}), (v, {"window_right": 530})):
            run_tiled(
                KINDS["wgmma"], (given(q, dtype), given(k, dtype), values), alone=True, **window
            )

    cases = [("bf16", 0.125, 0), ("f16", 1, 0), ("bf16", 8, -64), ("bf16", 0.5, -4096)]
    in_parallel(check, cases)


def test_a_pivot_catches_up_with_its_guesses():
    """One tile nearly fills the headroom, and none after it is high enough to move the pivot."""
    q, k = np.zeros((1, 1, 4, 8)), np.zeros((1, 1, 1000, 8))
    q[..., 0], k[..., :-64, 0], k[..., -128:-64, 0] = 1, 2.75, 10.625
    v = np.full(k.shape, LARGEST["bf16"] / 1.1)
    run_tiled(KINDS["wgmma"], [given(x, "bf16") for x in (q, k, v)], alone=True)


def test_long_walks_keep_their_runs():
    # Tensor cores take f16 in runs of 4096 keys. The bias moves the pivot in every run.
    def check(case):
        engine, keys = case
        qkv = operands((1, 1), 3, keys, 8, dtype="f16", dynamic=(2,))
        fields = f"engine = {engine}, queries = 64, keys = 128, warps = 4"
        run_tiled(fields, qkv, bias=given(np.linspace(4, 0, keys), "f32"))

    in_parallel(check, [("mma", 4096), ("mma", 9000), ("wgmma", 3968), ("wgmma", 12500)])


def test_random_schedules():
    def draw(seed):
        rng = random.Random(seed)
        engine = ("fma", "mma", "wgmma")[seed % 3]
        fields, aligned = draw_fields(rng, engine)
        dtype = rng.choice(["f16", "bf16"] + ["f32", "f64"] * 2 * (engine == "fma"))
        most = {"f32": 96, "f64": 48}.get(dtype, 128 if DEVICE == "emulator" else 192)
        depth, features = (rng.randrange(8, most + 1, 8 if aligned else 1) for _ in "de")
        queries, keys = rng.choice([1, 5, 40, 150]), rng.randint(1, 300)
        dynamic = rng.choice([(), (0, 2)])
        heads = rng.choice([1, 2])
        qkv = operands((2, 2), queries, keys, depth, features, dtype, (2, heads), dynamic)
        choices = {
            "causal": True,
            "bottom_right": True,
            "window_left": rng.randint(0, 100),
            "lengths": given([rng.randint(0, keys) for _ in range(2)], "i64"),
            "mask": given(np.random.default_rng(seed).random((queries, keys)) < 0.7, "i1"),
            "bias": given(np.random.default_rng(seed).normal(0, 1, (2, 1, keys)), dtype),
        }
        run_tiled(fields, qkv, **{k: v for k, v in choices.items() if rng.random() < 0.4})

    in_parallel(draw, range(DRAWS))


def test_the_choice_follows_the_shape_and_the_gpu():
    def explain(heads, queries, keys, *flags):
        qkv = operands((heads,), queries, keys, 8, dtype="bf16")
        return evaluate(ops.attention(*qkv, logsumexp="f32"), "--explain", *flags).printed

    assert "engine = wgmma, queries = 128" in explain(64, 65, 3)
    assert "engine = wgmma, queries = 192" in explain(32, 257, 3)
    assert "engine = mma, queries = 128" in explain(64, 65, 3, "--arch=sm_80")
    assert "_rejoin" in explain(2, 1, 1100)


run_tests(globals())
