# RUN: %python %s

# The reference's named ops, against NumPy's formulas and the contract's special rows.

import numpy as np
from harness import LARGEST, peaked, run_tests, tensor
from numpy import inf, log, nan
from numpy.testing import assert_allclose, assert_array_equal
from oracle import named

M = LARGEST["f32"]
SHAPE = (3, 7, 4)
X, Q, DY = (peaked(SHAPE, 1, seed) for seed in range(3))
PER_ROW = DY[:, 0]


def expect(program, *wanted):
    for found, want in zip(program.evaluate(), wanted, strict=True):
        assert found.shape == np.shape(want), program.body
        assert_allclose(found, want, rtol=1e-11, atol=1e-14, err_msg=program.body)


def log_softmax(x, axis=1):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis=1):
    return np.exp(log_softmax(x, axis))


def differentiate(function, x):
    """The gradient of a real function, by a complex step."""
    steps = np.eye(x.size).reshape(x.size, *x.shape) * 1e-30j
    return np.reshape([function(x + step).imag * 1e30 for step in steps], x.shape)


def test_axes():
    for axes in [(1,), (-1,), (2, 0), (0, 1, 2)]:
        text, logs = f"%0 axes {list(axes)}", log_softmax(X, axes)
        expect(named(f"softmax {text}", [X], SHAPE), np.exp(logs))
        expect(named(f"log_softmax {text}", [X], SHAPE), logs)
        for keep in (False, True):
            total = log(np.exp(X).sum(axes, keepdims=keep))
            expect(named(f"logsumexp {text}", [X], total.shape), total)
        entropy = -(np.exp(logs) * logs).sum(axes)
        expect(named(f"entropy {text}", [X], entropy.shape), entropy)
    expect(named("softmax %0 axis -1", [5.0], ()), 1)
    expect(named("logsumexp %0 axis 0", [5.0], ()), 5)


def test_special_rows():
    x = [[-inf, 0, 0], [-inf] * 3, [1, inf, 2], [inf, nan, 2], [-M] * 3, [M, -M, 0]]
    bad, third = [nan] * 3, [1 / 3] * 3
    p = [[0, 0.5, 0.5], bad, bad, bad, third, [1, 0, 0]]
    expect(named("softmax %0 axis 1", [x], (6, 3)), p)
    expect(named("softmax %0 axis 1 zero_masked_rows", [x], (6, 3)), [p[0], [0] * 3, *p[2:]])
    logs = [[-inf, -log(2), -log(2)], bad, bad, bad, log(third), [0, -2 * M, -M]]
    expect(named("log_softmax %0 axis 1", [x], (6, 3)), logs)
    expect(named("logsumexp %0 axis 1", [x], (6,)), [log(2), -inf, inf, nan, -M, M])
    expect(named("entropy %0 axis 1", [x], (6,)), [log(2), nan, nan, nan, log(3), 0])
    expect(named("logsumexp_backward %0, %1 axis 1", [x, np.ones(6)], (6, 3)), p)
    state = [0, -inf, inf, nan, -M, M], [2, 0, nan, nan, 3, 1]
    expect(named("partial %0 axis 1", [x], (6,), (6,)), *state)


def test_empty_rows():
    x = np.zeros((2, 0))
    expect(named("softmax %0 axis 1", [x], (2, 0)), x)
    expect(named("logsumexp %0 axis 1", [x], (2,)), [-inf] * 2)
    expect(named("entropy %0 axis 1", [x], (2,)), [0, 0])
    expect(named("kl_divergence %0, %1 axis 1", [x, x], (2,)), [0, 0])
    expect(named("partial %0 axis 1", [x], (2,), (2,)), [-inf] * 2, [0, 0])
    expect(named("cross_entropy %0, %1 axis 1", [x, [-100, -100]], ()), nan)
    expect(named("cross_entropy %0, %1 axis 0", [x, np.zeros(0, "i8")], ()), nan)
    expect(named("bce_with_logits %0, %1", [x, x], ()), nan)


def test_temperature():
    t = np.abs(PER_ROW) + 0.1
    expect(named("softmax %0 axis 1 temperature 0.7", [X], SHAPE), softmax(X / 0.7))
    expect(named("softmax %0 axis 1 temperature %1", [X, -2.0], SHAPE), softmax(X / -2))
    for each in (t, t[:, None]):
        program = named("log_softmax %0 axis 1 temperature %1", [X, each], SHAPE)
        expect(program, log_softmax(X / t[:, None]))
    x = [[3, -inf, 3, 1]] * 5
    limits = [[0.5, 0, 0.5, 0]] * 2 + [[1 / 3, 0, 1 / 3, 1 / 3]] + [[nan] * 4] * 2
    expect(named("softmax %0 axis 1 temperature %1", [x, [0, -0.0, inf, -1, nan]], (5, 4)), limits)
    # This constant is 0 in f32.
    tiny = named("softmax %0 axis 0 temperature 1.0e-46", [np.float32([1e-45, 0])], "tensor<2xf32>")
    expect(tiny, [1, 0])


def test_gradients():
    t, rows = 0.7, PER_ROW[:, None]
    cases = [
        ("softmax_backward", softmax(X / t), DY, lambda x: softmax(x / t) * DY),
        ("log_softmax_backward", log_softmax(X / t), DY, lambda x: log_softmax(x / t) * DY),
        ("logsumexp_backward", X, PER_ROW, lambda x: log(np.exp(x).sum(1)) * PER_ROW),
        ("entropy_backward", X, rows, lambda x: -softmax(x) * log_softmax(x) * rows),
    ]
    for name, saved, grad, terms in cases:
        option = f"temperature {t}" * (grad is DY)
        want = differentiate(lambda x, terms=terms: terms(x).sum(), X)
        expect(named(f"{name} %0, %1 axis 1 {option}", [saved, grad], SHAPE), want)
    expect(named("entropy_backward %0, %1 axis 0", [[-inf, 0, 0], 1.0], (3,)), [0, 0, 0])


def test_kl_divergence():
    def kl(p, q):
        return (softmax(p) * (log_softmax(p) - log_softmax(q))).sum(1)

    expect(named("kl_divergence %0, %1 axis 1", [X, Q], (3, 4)), kl(X, Q))
    dp = differentiate(lambda p: (kl(p, Q) * PER_ROW).sum(), X)
    dq = differentiate(lambda q: (kl(X, q) * PER_ROW).sum(), Q)
    expect(named("kl_divergence_backward %0, %1, %2 axis 1", [X, Q, PER_ROW], SHAPE, SHAPE), dp, dq)
    p = [[0, -inf], [0, -inf], [0, 0], [0, -inf], [M, -M]]
    q = [[0, -inf], [0, 0], [0, -inf], [0, nan], [M, -M]]
    expect(named("kl_divergence %0, %1 axis 1", [p, q], (5,)), [0, log(2), inf, nan, 0])


def test_topk():
    order = np.argsort(-X, 1)[:, :2]
    values, grad = np.take_along_axis(softmax(X / 2), order, 1), DY[:, :2]
    program = named(
        "topk %0 axis 1 k 2 temperature 2", [X], order.shape, tensor(order.shape, "i32")
    )
    expect(program, values, order)
    want = differentiate(lambda x: (np.take_along_axis(softmax(x / 2), order, 1) * grad).sum(), X)
    text = "topk_backward %0, %1, %2, %3 axis 1 temperature 2"
    expect(named(text, [X, values, order, grad], SHAPE), want)

    x = [[-0.0, 5, 0, 5], [inf, nan, 0, nan], [0, -3e4, -2e4, -inf], [4, 3, 1, 1], [1, 3, 2, 3]]
    text = "topk %0 axis 1 k 3 temperature %1"
    _, indices = named(text, [x, [1, 1, 1, -1, 0.0]], (5, 3), "tensor<5x3xi64>").evaluate()
    assert_array_equal(indices, [[1, 3, 0], [1, 3, 0], [0, 2, 1], [2, 3, 1], [1, 3, 2]])


def check_cross_entropy(target, shares, kept, divisor, options, weight):
    for reduction in ("none", "sum", "mean"):

        def loss(x, reduction=reduction):
            each = -(weight[:, None] * (0.8 * shares + 0.2 / 7) * log_softmax(x)).sum(1) * kept
            return {"none": each, "sum": each.sum(), "mean": each.sum() / divisor}[reduction]

        text = f"axis 1 {options} label_smoothing 0.2 reduction {reduction} weight"
        shape, inputs = loss(X).shape, [X, target, weight]
        expect(named(f"cross_entropy %0, %1 {text} %2", inputs, shape), loss(X))
        both = named(f"cross_entropy_with_grad %0, %1 {text} %2", inputs, shape, SHAPE)
        expect(both, loss(X), differentiate(lambda x: loss(x).sum(), X))
        grad = PER_ROW if shape else 3.0
        back = named(
            f"cross_entropy_backward %0, %1, %2 {text} %3", [X, target, grad, weight], SHAPE
        )
        expect(back, differentiate(lambda x, grad=grad: (loss(x) * grad).sum(), X))


def test_cross_entropy():
    labels, weight = np.arange(12, dtype="i4").reshape(3, 4) % 7, np.linspace(0.5, 2, 7)
    kept, hot = labels != 2, labels[:, None] == np.arange(7)[:, None]
    check_cross_entropy(labels, hot, kept, (weight[labels] * kept).sum(), "ignore_index 2", weight)
    check_cross_entropy(softmax(Q), softmax(Q), 1, 12, "", weight)


def test_special_labels():
    x = [[1e8, 1e8], [nan, inf], [0, -inf], [0, -inf]]
    labels, text = [0, -100, 0, 1], "cross_entropy_with_grad %0, %1 axis 1"
    losses, gradient = [log(2), 0, 0, inf], [[-0.5, 0.5], [0, 0], [0, 0], [1, -1]]
    expect(named(f"{text} reduction none", [x, labels], (4,), (4, 2)), losses, gradient)
    # An ignored label does not count in the mean.
    expect(named(text, [x[:3], labels[:3]], (), (3, 2)), log(2) / 2, np.divide(gradient[:3], 2))
    expect(named(text, [x[1:2], [-100]], (), (1, 2)), nan, [[0, 0]])


def test_bce():
    y, weight, positive = softmax(Q), np.abs(DY[:, :1]), np.arange(4.0)

    def losses(x):
        return weight * (positive * y * log(1 + np.exp(-x)) + (1 - y) * log(1 + np.exp(x)))

    for reduction, combine, grad in [
        ("none", np.array, DY),
        ("sum", np.sum, 2),
        ("mean", np.mean, 2),
    ]:
        want, inputs = combine(losses(X)), [X, y, weight, positive]
        text = f"bce_with_logits %0, %1 weight %2 pos_weight %3 reduction {reduction}"
        expect(named(text, inputs, want.shape), want)
        text = f"bce_with_logits_backward %0, %1, %2 weight %3 pos_weight %4 reduction {reduction}"
        want = differentiate(lambda x, f=combine, g=grad: (f(losses(x)) * g).sum(), X)
        expect(named(text, [X, y, grad * 1.0, weight, positive], SHAPE), want)
    x, y = [-inf, inf, -inf, inf, nan, 1e30], [0, 1, 0.5, 0, 1, 0]
    expect(
        named("bce_with_logits %0, %1 reduction none", [x, y], (6,)), [0, 0, inf, inf, nan, 1e30]
    )
    text = "bce_with_logits_backward %0, %1, %2 reduction sum"
    expect(named(text, [x, y, 1.0], (6,)), [0, 0, -0.5, 1, nan, 1])


def test_states_merge_into_the_loss():
    x, labels = X[:, :, 0], np.array([0, 6, 9])
    text, row = "cross_entropy_partial %0, %1 axis 1 offset %2", (3,)
    parts = [
        named(text, [x[:, start:stop], labels, start], row, row, row).evaluate()
        for start, stop in [(0, 2), (2, 2), (2, 7)]
    ]
    assert_array_equal(parts[0][2], [x[0, 0], nan, nan])
    stacked = [np.stack(each) for each in zip(*parts, strict=True)]
    sums = np.exp(x - x.max(1, keepdims=True)).sum(1)
    merged = named("merge %0, %1, %2 axis 0", stacked, row, row, row)
    expect(merged, x.max(1), sums, [x[0, 0], x[1, 6], nan])
    expect(named("merge %0, %1 axis 0", [[-inf, -inf], [0.0, 0]], (), ()), -inf, 0)
    # In 64 bits, this label less this offset would wrap around to 1.
    wrapped = named(text, [[[1.0, 2]], [-(2**63)], 2**63 - 1], (1,), (1,), (1,))
    assert_array_equal(wrapped.evaluate()[2], [nan])


def test_sizes_that_disagree_at_run_time():
    x, any1, any2 = np.zeros((2, 3)), "tensor<?xf64>", "tensor<?x?xf64>"
    cases = [
        ("kl_divergence %0, %1 axis 1", [x, x.T], [any2, any2], [any1], "size 2 in dimension 0"),
        ("softmax %0 axis 1 temperature %1", [x, [1.0]], [any2, any1], [any2], "but got 1"),
        ("logsumexp %0 axis 1", [x], [any2], ["tensor<5xf64>"], "'result'"),
        ("topk %0 axis 1 k 4", [x], [any2], [any2, "tensor<?x4xi64>"], "rows of 4 to"),
        (
            "cross_entropy %0, %1 axis 1 weight %2",
            [x, x, x[:, 0]],
            [any2, any2, any1],
            [()],
            "size 3",
        ),
        ("bce_with_logits %0, %1 weight %2", [x, x, [1.0]], [any2, any2, any1], [()], "size 3"),
        ("logsumexp %0 axis 1", [np.zeros((2**50, 0))], [any2], [any1], "no room"),
    ]
    for text, inputs, types, results, message in cases:
        printed = named(text, inputs, *results, types=types).error().split("f.mlir:2:")[1]
        assert message in printed, printed


run_tests(globals())
