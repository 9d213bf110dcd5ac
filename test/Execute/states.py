# RUN: %python %s

# Partial states: a row that is split in shards and merged gives what the whole row gives.

import itertools

import formulas
import numpy as np
from builder import evaluate, given
from expect import assert_within, exactly, expect, log_domain, probability
from harness import FLOATS, LARGEST, in_parallel, run_tests
from numpy import inf, nan
from numpy.testing import assert_array_equal
from ops import cross_entropy_partial, merge, partial_state
from samples import LONG, get_special_rows, labels, logits, rising, spread


def cut(x, ends, axis):
    """Each shard's first position, and the shard."""
    bounds = itertools.pairwise([0, *ends, x.sizes[axis]])
    return [(a, given(x.array.take(range(a, b), axis), x.dtype)) for a, b in bounds]


def merge_shards(states):
    """Runs the states, stacks them as an all-gather does, and merges them in another call."""
    found, count = evaluate([part for state in states for part in state]), len(states[0])
    stacks = [given(np.stack(found[n::count]), states[0][n].dtype) for n in range(count)]
    return evaluate(merge(*stacks, axis=0))


def assert_is_state_of(x, m, total, axis=-1):
    assert_array_equal(m, x.array.max(axis))
    exact = formulas.softmax(x.array, axis).max(axis)
    assert_within(probability, 1 / total, exact, "f64" if x.dtype == "f64" else "f32")


def test_shards_merge_to_the_whole():
    def check(x, ends, axis=-1):
        states = [partial_state(shard, axis=axis) for _, shard in cut(x, ends, axis)]
        assert_is_state_of(x, *merge_shards(states), axis)

    work = [(logits((5, 333), dtype), [100]) for dtype in FLOATS]
    work += [
        (logits((37, 16)), [0, 1, 1, 9]),
        (logits((2, 50257), "bf16"), [25129]),
        (logits(LONG, "bf16"), [1024]),
        (given(rising(30000)), [10000, 20000]),
        (logits((2, 21, 48), axis=1), [8], 1),
    ]
    in_parallel(lambda each: check(*each), work)


def test_several_axes_and_dynamic_shapes():
    x = logits((4, 3, 50))
    m, total = evaluate(partial_state(x, axis=(0, 2), keep=True))
    assert m.shape == (1, 3, 1)
    assert_is_state_of(x, m.ravel(), total.ravel(), (0, 2))
    x = logits((3, 1500), "bf16", dynamic=[0, 1])
    assert_is_state_of(x, *evaluate(partial_state(x)))


def test_a_merged_state_merges_again():
    x = logits((6, 600))
    shards = given(x.array.reshape(6, 3, 5, 40))
    parts = [given(part) for part in evaluate(partial_state(shards))]
    assert_is_state_of(x, *evaluate(merge(*merge(*parts))))
    assert_is_state_of(x, *evaluate(merge(*parts, axis=(1, 2))))
    assert_is_state_of(x, *evaluate(merge(*partial_state(given(x.array.reshape(6, 300, 2))))))


def test_special_rows():
    def check(dtype, width):
        x, m = given(spread(get_special_rows(dtype), width), dtype), LARGEST[dtype]
        exact = [[0, -inf, inf, nan, -m, m, m], [2, 0, nan, nan, 3, 3, 1]]
        assert_array_equal(evaluate(partial_state(x)), exact)
        shards = [partial_state(shard) for _, shard in cut(x, [1, width - 1], 1)]
        assert_array_equal(merge_shards(shards), exact)

    in_parallel(lambda each: check(*each), [("f16", 3), ("f64", 3), ("f32", 1025), ("bf16", 20000)])


def test_empty_parts_and_no_parts():
    x = given(np.zeros((3, 0)))
    states = [*partial_state(x), *merge(x, x, x)]
    expect(exactly, list(zip(states, [-inf, 0, -inf, 0, nan], strict=True)))


def test_a_tile_is_not_normalized_alone():
    halves = [partial_state(given([[0, 0]])) for _ in range(2)]
    assert_array_equal(merge_shards(halves), [[0], [4]])


def test_cross_entropy_over_a_split_vocabulary():
    def check(shape, dtype, index, ends, axis=-1):
        x, y = logits(shape, dtype, axis), labels(shape, axis, index)
        states = [
            cross_entropy_partial(shard, y, axis=axis, offset=given(first, index))
            for first, shard in cut(x, ends, axis)
        ]
        m, total, logit = merge_shards(states)
        exact = formulas.cross_entropy(x.array, y.array, axis, reduction="none")
        assert_within(log_domain, (m - logit) + np.log(total), exact, states[0][0].dtype)

    work = [
        ((37, 16), "f32", "i32", [5, 5, 6]),
        ((9, 333), "f16", "i64", [200]),
        ((9, 333), "f64", "i32", [1]),
        ((3, 50257), "bf16", "i64", [25129]),
        ((2, 21, 48), "f32", "i64", [8], 1),
    ]
    in_parallel(lambda each: check(*each), work)


def test_the_logit_of_a_label_in_another_part_is_nan():
    x = given([[1, -inf, 3]] * 6)
    y = given([9, 10, 11, 12, 13, 2**32 + 10], "i64")
    each = given([9, 8, 2**40, 12, 11, 2**32 + 8], "i64")
    cases = [
        (cross_entropy_partial(x, y, offset=given(10, "i32"))[2], [nan, 1, -inf, 3, nan, nan]),
        (cross_entropy_partial(x, y, offset=each)[2], [1, 3, nan, 1, 3, 3]),
    ]
    expect(exactly, cases)


def test_merging_keeps_the_one_logit_that_is_there():
    found = given([[nan, -5, nan], [nan, nan, nan], [-inf, nan, nan], [1, nan, 2]])
    logit = merge(given(np.zeros((4, 3))), given(np.ones((4, 3))), found)[2]
    expect(exactly, [(logit, [-5, nan, -inf, 2])])


run_tests(globals())
