# RUN: %python %s

# The derived gradients of attention, on each engine.

import re

import numpy as np
from backward import check_gradients, check_ragged
from builder import given
from contractions import operands
from harness import DEVICE, in_parallel, run_tests

ARCHES = [[]] if DEVICE == "cpu" else [["--arch=sm_80"], ["--arch=sm_90a"]]


def assert_engine(printed, engine):
    engines = set(re.findall(r"_tiled.*\n.*engine = (\w+)", printed))
    assert DEVICE == "cpu" or engines == {engine}, printed


def test_each_engine():
    def run(case):
        arch, dtype, engine = case
        assert_engine(check_ragged(*[f"--arch={arch}"] * (DEVICE != "cpu"), dtype=dtype), engine)

    cases = [("sm_90a", "bf16", "wgmma"), ("sm_80", "f16", "mma"), ("sm_80", "f32", "fma")]
    in_parallel(run, cases)


def test_five_products_in_one_kernel():
    def run(case):
        size, options = case
        printed = check_gradients(
            operands((1, 1), 200, 270, size, dtype="bf16"), *ARCHES[-1], **options
        )
        assert DEVICE == "cpu" or len(re.findall("^launch .*_tiled", printed, re.MULTILINE)) == 1, (
            printed
        )

    in_parallel(run, [(64, {}), (128, {"causal": True})])


def test_the_largest_heads():
    check_gradients(operands((1, 1), 70, 66, 256, dtype="bf16"), *ARCHES[-1], causal=True)


def test_nothing_past_a_length_counts():
    qkv = operands((3, 1), 20, 140, 16, dtype="bf16", dynamic=[0, 1, 2])
    for arch in ARCHES:
        check_gradients(qkv, *arch, lengths=given([140, 0, 77], "i32", [0]))


def test_masks_and_odd_sizes():
    seen = np.random.default_rng(0).random((19, 45)) < 0.7
    seen[3] = False
    for dtype in ("f16", "f64"):
        check_gradients(
            operands((2,), 19, 45, 5, 3, dtype), *ARCHES[-1], mask=given(seen, "i1"), scale=-0.3
        )


def test_f16_keeps_small_and_large_cotangents():
    for size in (1e-4, 1e3):
        check_gradients(operands((1,), 40, 300, 16, dtype="f16"), size=size)


def test_empty_lengths():
    for queries, keys in [(3, 0), (0, 3)]:
        check_gradients(operands((2,), queries, keys, 8, dtype="bf16"))


def test_no_scores_are_stored():
    printed = check_gradients(operands((1,), 300, 400, 8, dtype="bf16"), *ARCHES[0])
    assert DEVICE == "cpu" or int(re.search(r"workspace: (\d+)", printed)[1]) < 300 * 400, printed


run_tests(globals())
