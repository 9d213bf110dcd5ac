# RUN: %python %s

# Cross-entropy, and binary cross-entropy.

import formulas
import numpy as np
from builder import Value, evaluate, given
from expect import count_launches, exactly, expect, log_domain
from harness import FLOATS, LARGEST, peaked, run_tests
from numpy import inf, log, nan
from ops import bce_with_logits, cross_entropy
from samples import (
    LONG,
    SHAPES,
    get_places,
    get_special_rows,
    labels,
    logits,
    rising,
    spread,
    uniform,
)

REDUCTIONS = ("none", "sum", "mean")
# The loss of the logits [1, 2, 3] with label 2.
SMALL_LOSS = 0.40760596444438


def pair_with(op, formula):
    def get_case(x, target, out=None, **options):
        arrays = {name: v.array if isinstance(v, Value) else v for name, v in options.items()}
        return op(x, target, out=out, **options), formula(x.array, target.array, **arrays)

    return get_case


loss = pair_with(cross_entropy, formulas.cross_entropy)
binary_loss = pair_with(bce_with_logits, formulas.bce_with_logits)


def each_row(x, target, **options):
    return cross_entropy(x, target, reduction="none", **options)


def probabilities(shape, dtype="f32", axis=-1):
    return given(formulas.softmax(peaked(shape, axis, seed=1) / 3, axis), dtype)


def test_widths():
    work = zip([*SHAPES, LONG], 4 * [("f32", "i32"), ("bf16", "i64")], strict=True)
    cases = [
        loss(logits(shape, dtype), labels(shape, dtype=index), out="f32", reduction="none")
        for shape, (dtype, index) in work
    ]
    expect(log_domain, cases)


def test_every_type():
    shape = (11, 333)
    expect(
        log_domain, [loss(logits(shape, dtype), labels(shape, ignored=-100)) for dtype in FLOATS]
    )


def test_options_with_labels():
    shape = (37, 50)
    x, y, weight = logits(shape), labels(shape, ignored=7), uniform((50,), 0.2, 2)
    choices = [{}, {"weight": weight}, {"label_smoothing": 0.1}]
    choices.append({"weight": weight, "label_smoothing": 0.25})
    cases = [loss(x, y, ignore_index=7, reduction=r, **c) for c in choices for r in REDUCTIONS]
    expect(log_domain, [*cases, loss(x, y, label_smoothing=1, reduction="none")])


def test_options_with_probabilities():
    shape = (9, 197)
    x, y, weight = logits(shape), probabilities(shape), uniform((197,), 0.2, 2, "f16")
    cases = [loss(x, y, weight=weight, label_smoothing=0.1, reduction=r) for r in REDUCTIONS]
    cases += [loss(x, y), loss(x, uniform(shape, 0, 0.02), reduction="none")]
    cases += [loss(logits(shape, dtype), y, reduction="none") for dtype in ("bf16", "f64")]
    expect(log_domain, cases)


def test_long_rows_with_every_class_in_the_loss():
    shape = (2, 50257)
    x, weight = logits(shape, "bf16"), uniform(shape[1:], 0.2, 2)
    options = {"out": "f32", "weight": weight, "label_smoothing": 0.1, "reduction": "none"}
    expect(log_domain, [loss(x, y, **options) for y in (labels(shape), probabilities(shape))])


def test_the_class_on_any_axis():
    cases = []
    for shape, axis in [((13,), 0), ((150, 12), 0), ((2, 21, 6, 8), 1), ((3, 4, 40), -1)]:
        x, weight = logits(shape, axis=axis), uniform((shape[axis],), 0.2, 2)
        y = labels(shape, axis, "i32", 255) if len(shape) > 1 else given(4, "i32")
        cases.append(loss(x, y, axis=axis, weight=weight, ignore_index=255))
        cases.append(loss(x, probabilities(shape, axis=axis), axis=axis, reduction="none"))
    expect(log_domain, cases)


def test_labels_and_losses_that_keep_the_axis():
    x, y = given([[1, 2, 3], [0, 0, 0]]), given([[2], [1]], "i64")
    expect(log_domain, [(each_row(x, y, keep=True), [[SMALL_LOSS], [log(3)]])])


def test_a_mean_of_many_rows():
    shape = (20000, 4)
    expect(log_domain, [loss(logits(shape), labels(shape, ignored=-100))])


def test_dynamic_shapes():
    shape = (7, 1500)
    expect(log_domain, [loss(logits(shape, dynamic=[0]), labels(shape, dynamic=[0]))])
    x = logits(shape, dynamic=[0, 1])
    expect(log_domain, [loss(x, labels(shape), label_smoothing=0.1, reduction="none")])


def test_special_rows():
    cases = []
    for dtype, width in [*((dtype, 3) for dtype in FLOATS), ("f32", 1025), ("bf16", 20000)]:
        rows = [*get_special_rows(dtype), [-inf, 0, 0], [LARGEST[dtype], 0, 0]]
        chosen = np.take(get_places(width), [1, 0, 0, 1, 2, 1, 0, 0, 2])
        exact = [log(2), nan, nan, nan, log(3), log(3), 0, inf, LARGEST[dtype]]
        cases.append((each_row(given(spread(rows, width), dtype), given(chosen, "i64")), exact))
    expect(log_domain, cases)


def test_an_ignored_row_is_zero_whatever_it_holds():
    rows = get_special_rows("f32")
    x, y = given(rows), given([-100] * len(rows), "i32")
    choices = [{}, {"weight": given([1, 2, 3]), "label_smoothing": 0.1}]
    expect(exactly, [(each_row(x, y, **options), 0) for options in choices])
    x, y = given([*rows, [1, 2, 3]]), given([-100] * len(rows) + [2], "i64")
    expect(log_domain, [(cross_entropy(x, y, reduction=r), SMALL_LOSS) for r in ("sum", "mean")])


def test_a_mean_of_nothing():
    x, ignored, first = logits((4, 3)), given([-100] * 4, "i64"), given([0] * 4, "i64")
    cases = [(cross_entropy(x, ignored), nan), (cross_entropy(x, ignored, reduction="sum"), 0)]
    expect(exactly, [*cases, (cross_entropy(x, first, weight=given([0, 1, 1])), nan)])


def test_zero_rows_and_zero_classes():
    x, y = given(np.zeros((0, 16))), given([], "i64")
    assert count_launches(evaluate([each_row(x, y)], "--explain")) == 0
    narrow = given(np.zeros((2, 0)))
    cases = [
        (cross_entropy(x, y, reduction="sum"), 0),
        (cross_entropy(x, y), nan),
        (cross_entropy(x, x), nan),
        (each_row(narrow, given([-100, -100], "i64")), [0, 0]),
        (each_row(narrow, narrow), [0, 0]),
        (bce_with_logits(x, x, reduction="sum"), 0),
        (bce_with_logits(x, x), nan),
    ]
    expect(exactly, cases)


def test_a_large_maximum_does_not_round_the_logarithm_away():
    x, y = given([[1e8, 1e8], [-1e30, -1e30]]), given([0, 1], "i64")
    cases = [
        each_row(x, y),
        each_row(x, y, label_smoothing=0.1),
        each_row(x, given([[0.5] * 2] * 2)),
    ]
    expect(log_domain, [(case, log(2)) for case in cases])


def test_smoothing_counts_distant_and_masked_classes():
    x, y = given([[0, -1000], [0, -inf]]), given([0, 0], "i64")
    expect(log_domain, [(each_row(x, y, label_smoothing=0.5), [250, inf])])


def test_whole_blocks_of_minus_infinity():
    row = np.full((1, 100000), -inf)
    row[0, 50000] = 10
    expect(exactly, [(cross_entropy(given(row), given([50000], "i64")), 0)])


def test_rising_rows():
    x, y = given(rising(60000)), given([0, 59999, 59990, 30000], "i32")
    expect(log_domain, [loss(x, y, label_smoothing=e, reduction="none") for e in (0, 0.1)])


def test_binary_types_and_shapes():
    shapes = [(), (1501,), (9, 80), (2, 3, 16)]
    cases = [
        binary_loss(logits(shape, dtype), uniform(shape, 0, 1, dtype), reduction=reduction)
        for shape, dtype in zip(shapes, FLOATS, strict=True)
        for reduction in ("none", "mean")
    ]
    x, y = logits((300, 333), "bf16"), uniform((300, 333), 0, 1)
    expect(log_domain, [*cases, binary_loss(x, y, out="f32")])


def test_binary_weights_broadcast():
    shape = (4, 5, 24)
    x, y = logits(shape), uniform(shape, 0, 1)
    full, column, row, scalar = (uniform(s, 0.2, 2) for s in (shape, (24,), (4, 1, 1), ()))
    cases = [binary_loss(x, y, weight=row, pos_weight=column, reduction=r) for r in REDUCTIONS]
    cases.append(binary_loss(x, y, weight=full, reduction="none"))
    cases.append(binary_loss(x, y, pos_weight=scalar, reduction="none"))
    x, y = logits((6, 24), dynamic=[0]), uniform((6, 24), 0, 1, dynamic=[0])
    expect(log_domain, [*cases, binary_loss(x, y, pos_weight=column, reduction="none")])


def test_binary_limits():
    table = [(-inf, 0, 0), (inf, 1, 0), (-inf, 1, inf), (inf, 0, inf), (-inf, 0.5, inf)]
    table += [(inf, 0.5, inf), (nan, 0, nan), (nan, 1, nan), (0, 0.25, log(2))]
    table += [(1024, 0, 1024), (1024, 1, 0), (-1024, 1, 1024), (-1024, 0, 0)]
    x, y, exact = zip(*table, strict=True)
    inputs = [(given(x, dtype), given(y, dtype)) for dtype in FLOATS]
    expect(log_domain, [(bce_with_logits(*each, reduction="none"), exact) for each in inputs])


run_tests(globals())
