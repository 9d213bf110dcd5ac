"""The family in NumPy, on ordinary rows in f64: a witness that is independent of the reference."""

import numpy as np


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def logsumexp(x, axis=-1):
    return x.max(axis) - log_softmax(x, axis).max(axis)


def entropy(x, axis=-1):
    return -(softmax(x, axis) * log_softmax(x, axis)).sum(axis)


def kl_divergence(p, q, axis=-1):
    return (softmax(p, axis) * (log_softmax(p, axis) - log_softmax(q, axis))).sum(axis)


def topk(x, k, axis=-1):
    indices = np.argsort(-x, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(softmax(x, axis), indices, axis), indices


def reduce(losses, reduction, count):
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}[reduction]


def cross_entropy(
    x, target, axis=-1, weight=1, ignore_index=-100, label_smoothing=0, reduction="mean"
):
    logs = np.moveaxis(log_softmax(x, axis), axis, -1)
    classes = logs.shape[-1]
    if target.ndim == x.ndim:
        shares, kept, count = np.moveaxis(target, axis, -1), True, x.size // classes
    else:
        shares, kept = target[..., None] == np.arange(classes), target != ignore_index
        count = (shares * weight)[kept].sum()
    shares = (1 - label_smoothing) * shares + label_smoothing / classes
    return reduce(-(weight * shares * logs).sum(-1) * kept, reduction, count)


def bce_with_logits(x, y, weight=1, pos_weight=1, reduction="mean"):
    losses = weight * (pos_weight * y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x))
    return reduce(losses, reduction, x.size)
