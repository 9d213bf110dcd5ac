# RUN: %python %s

# Masks that are tensors, or are computed: what they hide is skipped, forward and backward.

import re

import numpy as np
import ops
from backward import check_gradients, differentiate
from builder import evaluate, given
from contractions import SPELLINGS, attend, contract, operands, steps
from derivatives import gradient, like
from harness import DEVICE, LARGEST, in_parallel, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose
from tilings import KINDS, schedule_with

ARCHES = [[]] if DEVICE == "cpu" else [["--arch=sm_80"], ["--arch=sm_90a"]]
QUERIES, KEYS = 264, 392
I, J = np.indices((QUERIES, KEYS))  # noqa: E741


def draw_masks():
    """One for each batch."""
    rng = np.random.default_rng(0)
    cuts = np.sort(rng.integers(0, QUERIES, 3))
    documents = (np.searchsorted(cuts, I) == np.searchsorted(cuts, J)) & (J <= I)
    blocks = (rng.random((9, 7)) < 0.4)[I // 32, J // 64]
    lone = (rng.integers(0, KEYS, (QUERIES, 1)) == J) & (I % 5 > 0)
    late = (J >= 130) & (J < 391) & ((I < 200) | (rng.random(I.shape) < 0.9))
    return np.array([documents, blocks, lone, late, I < 0, I >= 0])[:, None]


def spell(kind, dtype, dynamic=()):
    seen = draw_masks()
    if kind == "boolean":
        return {"mask": given(seen, "i1", dynamic)}
    hidden = -inf if kind == "infinite" else -LARGEST[dtype]
    return {"bias": given(np.where(seen, 0.0 + (I == 7) * np.sin(J), hidden), dtype, dynamic)}


def test_every_kind_of_mask():
    def run(case):
        kind, dtype, arch = case
        # Hopper's kernel takes no fewer than 64 tiles of queries.
        qkv = operands((6, 4), QUERIES, KEYS, 8, dtype=dtype, key_lead=(6, 2))
        options = spell(kind, dtype)
        found = evaluate([ops.attention(*qkv, **options)], "--explain", *arch, check=False)
        assert "skips what its mask hides" in found.printed
        assert_allclose(found[0], attend(*qkv, **options)[0], atol=6e-2, err_msg=str(case))
        qkv = operands((6, 2), QUERIES, KEYS, 8, dtype=dtype, key_lead=(6, 1))
        printed = check_gradients(qkv, *arch, learns=False, **options)
        assert printed.count("skips what its mask hides") == 3, printed

    cases = [("boolean", "f16"), ("infinite", "bf16"), ("lowest", "bf16")]
    in_parallel(run, [(*case, ARCHES[-1]) for case in cases] + [("lowest", "bf16", ARCHES[0])])


def test_a_hidden_tile_is_not_read():
    def run(case):
        dtype, options = case
        q, k, v = operands((1,), 5, 700, 8, dtype=dtype, dynamic=[1])
        exact = attend(q, k, v, **options)[0]
        spoiled = given(np.where(is_far[:, None], nan, v.array), dtype, [1])
        found = evaluate([ops.attention(q, k, spoiled, **options)], check=False)
        assert_allclose(found[0], exact, atol=6e-2)

    keys = np.arange(700)
    seen, is_far = (keys > 300) & (keys < 400), (keys < 128) | (keys >= 400)
    lowest = given(np.where(seen, 0, -LARGEST["f32"]))
    in_parallel(run, [("f16", {"mask": given(seen, "i1")}), ("f32", {"bias": lowest})])


def test_holes_are_skipped():
    """Whole blocks of 128 are seen, but for a ragged diagonal. No one meets the third."""
    blocks = np.array([[1, 0, 0, 0, 0], [0, 0, 0, 1, 0], [0] * 5, [1, 0, 0, 1, 1], [1, 1, 0, 0, 1]])
    i, j = np.indices((640, 640))
    seen = (blocks[i // 128, j // 128] > 0) & ((i < 512) | (j <= i))
    mask = given(np.array([seen, seen & (j >= 128)]), "i1")

    def run(arch):
        qkv = operands((1, 2), 640, 640, 64, dtype="bf16", key_lead=(1, 1))
        unread = None if DEVICE == "cpu" else np.arange(640) // 128 == 2
        flags = [*arch, "--internal-resident-blocks=3"] if arch else []
        printed = check_gradients(qkv, *flags, mask=mask, unread=unread)
        launches = len(re.findall("^launch .*_tiled", printed, re.MULTILINE))
        assert launches == {"--arch=sm_90a": 1, "--arch=sm_80": 2, "": 0}["".join(arch)], printed

    in_parallel(run, ARCHES)


def test_holes_in_long_rows():
    """A segment has 256 keys, and a run two tiles or more."""
    keys = np.arange(9001)
    seen = np.array([(keys < 4) | (keys > 8700), keys // 100 == 41, keys == 300])
    is_far = (keys > 1024) & (keys < 3500)

    def run(fields):
        q, k, v = operands((1, 1), 3, 9001, 8, dtype="bf16")
        spoiled = given(np.where(is_far[:, None] & (DEVICE != "cpu"), nan, v.array), "bf16")
        result = ops.attention(q, k, spoiled, mask=given(seen, "i1"))
        found = evaluate([result], call=schedule_with(fields), check=False)
        assert_allclose(found[0], attend(q, k, v, mask=seen)[0], atol=2e-2, err_msg=fields)

    in_parallel(run, [KINDS["wgmma"], KINDS["split"]])


def test_the_lowest_number_hides_nothing_from_its_like():
    """Only the last key is above it, which the causal mask leaves to the last query alone."""
    q, k, v = operands((1,), 300, 300, 8)
    bias = given(np.where(np.arange(300) == 299, 0, -LARGEST["f32"]))
    found = evaluate([ops.attention(q, k, v, bias=bias, causal=True)], check=False)[0]
    means = v.array.cumsum(1) / np.arange(1, 301)[:, None]
    assert_allclose(found[:, :-1], means[:, :-1], atol=1e-5)
    assert_allclose(found[:, -1], v.array[:, -1], atol=1e-5)
    check_gradients((q, k, v), learns=False, bias=bias, causal=True)


def test_a_mask_that_is_computed():
    q, k, v = operands((2,), 300, 300, 8)
    ids = np.arange(300) // 70
    body = f"""%same = arith.cmpi eq, %a, %b : i32; %s = arith.select %same, %dot, %never;
        {SPELLINGS["mean"]}"""
    result = contract(steps(body), q, k, v, (given(ids, "i32"), "i"), (given(ids, "i32"), "j"))
    found = evaluate([result], "--explain", check=False)
    assert "skips what its mask hides" in found.printed
    assert_allclose(found[0], attend(q, k, v, scale=1, mask=ids[:, None] == ids)[0], atol=1e-4)


def test_a_mask_that_is_part_of_another():
    """The gradient of a select is a select, in which %a hides by itself, and within %both."""
    q, k, v = operands((1,), 70, 300, 8)
    i, j = np.indices((70, 300))
    seen, near = j >= i, j < i + 200
    body = f"""%both = arith.andi %a, %b : i1; %low = arith.constant {-LARGEST["f32"]:.9e} : f32;
        %s = arith.select %both, %dot, %low;
        {SPELLINGS["mean"]}"""
    masks = (given(seen, "i1"), "i, j"), (given(near, "i1"), "i, j")
    result = contract(steps(body), q, k, v, *masks)
    cotangent = like(result, np.ones((1, 70, 8)))
    found = evaluate([result, *gradient([result], [cotangent], [q])], "--explain", check=False)
    assert "skips what its mask hides" in found.printed
    arrays = (x.array for x in (q, k, v, cotangent))
    (dq, _), *_ = differentiate(*arrays, np.zeros((1, 70)), scale=1, mask=seen & near)
    assert_allclose(found[0], attend(q, k, v, scale=1, mask=seen & near)[0], atol=1e-4)
    assert_allclose(found[1], dq, atol=1e-3)


def test_a_mask_of_whole_keys_under_a_floor():
    """The gradient of the keys applies it after the sum."""
    q, k, v = operands((1,), 70, 300, 8)
    i, j = np.indices((70, 300))
    seen, is_real = j >= i, j[0] < 200
    body = f"""%low = arith.constant {-LARGEST["f32"]:.9e} : f32;
        %inner = arith.select %a, %dot, %never; %s = arith.select %b, %inner, %low;
        {SPELLINGS["mean"]}"""
    result = contract(
        steps(body), q, k, v, (given(seen, "i1"), "i, j"), (given(is_real, "i1"), "j")
    )
    cotangent = like(result, np.ones((1, 70, 8)))
    found = evaluate(gradient([result], [cotangent], [q, k, v]), check=False)
    arrays = (x.array for x in (q, k, v, cotangent))
    expected = differentiate(*arrays, np.zeros((1, 70)), scale=1, mask=seen & is_real)
    for own, (exact, _) in zip(found, list(expected)[:3], strict=True):
        assert_allclose(own, exact, atol=1e-3)


run_tests(globals())
