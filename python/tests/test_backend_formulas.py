"""Formulas through torch.compile, on logits that overflow as written, with their gradients."""

import pytest

pytest.importorskip("torch")

import torch
import torch.nn.functional as F
from backend_support import check, compile_quickly, logits

INF = float("inf")
N = 6


def naive(x, dim=-1):
    return x.exp() / x.exp().sum(dim, keepdim=True)


def normalize(e):
    return e / e.sum(-1, keepdim=True)


def entropy(p, log):
    return -(p * log).sum(-1)


def causal(x):
    return torch.ones_like(x, dtype=torch.bool).tril()


def by_hand(x):
    return normalize((x - x.max(-1, keepdim=True).values).exp())


def info_nce(x, y):
    positive, negatives = (y[:, 0] / 0.5).exp(), (x / 0.5).exp().sum(1)
    return -(positive / (positive + negatives)).log().mean()


def on_diagonal(x):
    e = (x / 0.25).exp()
    return -(e.diag() / e.sum(1)).log().mean()


def both_ways(x):
    e = x.exp()
    positive = e.diagonal()
    return -((positive / e.sum(0)).log() + (positive / e.sum(1)).log()).mean()


def spatial(x):
    e = x.view(2, 3, 2, 3).exp()
    return e / e.view(2, -1).sum(-1).view(2, 1, 1, 1)


def two_uses(x):
    p = naive(x)
    return p, p.log()


def rows(x):
    return torch.arange(len(x), device=x.device)


def with_column(x, value):
    return F.pad(x, (0, 1), value=value)


def nll(x, labels):
    return F.cross_entropy(x, labels)


# The arguments, the formula, and its stable form if it is not stable itself. x and y are logits
# near 1000; in far some probabilities underflow, and in flat all are alike. w is positive, k holds
# labels, and keep is a mask.
FORMULAS = {
    "softmax": ("x", lambda x: x.softmax(-1)),
    "log_softmax": ("far", lambda x: x.log_softmax(0)),
    "logsumexp": ("x", lambda x: x.logsumexp(1)),
    "logsumexp_of_all": ("x", lambda x: x.logsumexp((0, 1))),
    "safe_softmax": (
        "x",
        lambda x: torch.ops.aten._safe_softmax(x.masked_fill(causal(x), -INF), -1),
    ),
    "cross_entropy": ("far k", lambda x, k: F.cross_entropy(x, k, ignore_index=2)),
    "smoothed": (
        "x k w",
        lambda x, k, w: F.cross_entropy(x, k, w[0].detach(), label_smoothing=0.125),
    ),
    "soft_targets": ("x w", F.cross_entropy),
    "kl": ("x y", lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean")),
    "log_of_softmax": ("far", lambda x: x.softmax(1).log(), lambda x: x.log_softmax(1)),
    "by_hand": ("x", by_hand),
    "naive": ("x", naive, lambda x: x.softmax(-1)),
    "naive_columns": ("x", lambda x: naive(x, 0), lambda x: x.softmax(0)),
    "naive_logsumexp": ("x", lambda x: x.exp().sum(-1).log(), lambda x: x.logsumexp(-1)),
    "naive_log_softmax": ("far", lambda x: naive(x).log(), lambda x: x.log_softmax(-1)),
    "difference": (
        "far",
        lambda x: x - x.exp().sum(-1, keepdim=True).log(),
        lambda x: x.log_softmax(-1),
    ),
    "two_uses": ("far", two_uses, lambda x: (x.softmax(-1), x.log_softmax(-1))),
    "reciprocal": (
        "x",
        lambda x: x.exp() * (1 / x.exp().sum(-1))[:, None],
        lambda x: x.softmax(-1),
    ),
    "power": ("x", lambda x: x.exp() * x.exp().sum(1, True) ** -1, lambda x: x.softmax(1)),
    "repeated": (
        "x",
        lambda x: x.exp() / x.exp().sum(1, True).repeat(1, N),
        lambda x: x.softmax(1),
    ),
    "normalized": ("x", lambda x: F.normalize(x.exp(), p=1), lambda x: x.softmax(1)),
    "entropy_with_epsilon": (
        "x",
        lambda x: entropy(naive(x), (naive(x) + 1e-9).log()),
        lambda x: entropy(x.softmax(1), (x.softmax(1) + 1e-9).log()),
    ),
    "naive_kl": (
        "x far",
        lambda x, y: entropy(naive(x), (naive(x) / naive(y)).log()),
        lambda x, y: entropy(x.softmax(1), x.log_softmax(1) - y.log_softmax(1)),
    ),
    "positives": (
        "far keep",
        lambda x, keep: ((x.exp() * keep).sum(1) / (x.exp() * ~keep).sum(1)).log(),
        lambda x, keep: x.masked_fill(~keep, -INF).logsumexp(1)
        - x.masked_fill(keep, -INF).logsumexp(1),
    ),
    "one_hot": ("far k", lambda x, k: -(F.one_hot(k, N) * naive(x).log()).sum(1).mean(), nll),
    "mean": (
        "x",
        lambda x: x.exp().mean(-1).log(),
        lambda x: x.logsumexp(-1) - torch.tensor(N, dtype=x.dtype).log(),
    ),
    "temperature": ("x", lambda x: naive(x / 0.7), lambda x: (x / 0.7).softmax(-1)),
    "base_two": ("x", lambda x: normalize(2**x), lambda x: (x * 0.6931471805599453).softmax(-1)),
    "filled": (
        "far keep",
        lambda x, keep: normalize(x.exp().masked_fill(~keep, 0)),
        lambda x, keep: x.masked_fill(~keep, -INF).softmax(-1),
    ),
    "selected": (
        "far keep",
        lambda x, keep: normalize(torch.where(keep, x.exp(), torch.tensor(0.0))),
        lambda x, keep: x.masked_fill(~keep, -INF).softmax(-1),
    ),
    "multiplied": (
        "far keep",
        lambda x, keep: normalize(x.exp() * keep),
        lambda x, keep: x.masked_fill(~keep, -INF).softmax(-1),
    ),
    "causal": (
        "x",
        lambda x: naive(x.masked_fill(~causal(x), -INF)),
        lambda x: x.masked_fill(~causal(x), -INF).softmax(-1),
    ),
    "entropy": (
        "far",
        lambda x: entropy(naive(x), naive(x).log()),
        lambda x: entropy(x.softmax(-1), x.log_softmax(-1)),
    ),
    "weighted_mean": (
        "x w",
        lambda x, w: (x.exp() * w).sum(-1) / x.exp().sum(-1),
        lambda x, w: (x.softmax(-1) * w).sum(-1),
    ),
    "mixture": (
        "x w",
        lambda x, w: (w[0] * (-x).exp()).sum(-1).log(),
        lambda x, w: (w[0].log() - x).logsumexp(-1),
    ),
    "learned_mixture": (
        "x w",
        lambda x, w: (w.softmax(-1) * x.exp()).sum(-1).log(),
        lambda x, w: (w.log_softmax(-1) + x).logsumexp(-1),
    ),
    "mixture_of_two": (
        "x y",
        lambda x, y: (0.25 * x.exp() + 0.75 * y.exp()).log(),
        lambda x, y: x + (0.25 + 0.75 * (y - x).exp()).log(),
    ),
    "two_sums": (
        "x y",
        lambda x, y: (x.exp().sum(1) + y.exp().sum(1)).log(),
        lambda x, y: torch.cat([x, y], 1).logsumexp(1),
    ),
    "softplus": ("x", lambda x: (1 + x.exp()).log(), lambda x: F.softplus(x)),
    "epsilon": (
        "x",
        lambda x: x.exp() / (x.exp().sum(-1, keepdim=True) + 1e-6),
        lambda x: x.softmax(-1),
    ),
    "clamped": (
        "x keep",
        lambda x, keep: x.exp() * keep / (x.exp() * keep).sum(-1, keepdim=True).clamp(min=1e-6),
        lambda x, keep: x.masked_fill(~keep, -INF).softmax(-1),
    ),
    "plus_one": (
        "w",
        lambda x: x.exp() / (1 + x.exp().sum(-1, keepdim=True)),
        lambda x: with_column(x, 0).softmax(-1)[:, :-1],
    ),
    "log1p": ("x", lambda x: x.exp().sum(-1).log1p(), lambda x: with_column(x, 0).logsumexp(-1)),
    "gathered": ("far k", lambda x, k: -naive(x).gather(1, k[:, None]).log().mean(), nll),
    "indexed": ("far k", lambda x, k: -naive(x)[rows(x), k - N].log().mean(), nll),
    "ranged": ("far k", lambda x, k: -(x.exp()[range(N), k] / x.exp().sum(1)).log().mean(), nll),
    "first_column": (
        "far",
        lambda x: (x.exp()[:, 0] / x.exp().sum(1)).log() + naive(x)[:, -1:].log().squeeze(1),
        lambda x: x.log_softmax(1)[:, 0] + x.log_softmax(1)[:, -1],
    ),
    "info_nce": (
        "x y",
        info_nce,
        lambda x, y: -(torch.cat([y[:, :1], x], 1) / 0.5).log_softmax(1)[:, 0].mean(),
    ),
    "on_diagonal": ("far", on_diagonal, lambda x: nll(x / 0.25, rows(x))),
    "both_ways": ("far", both_ways, lambda x: nll(x, rows(x)) + nll(x.T, rows(x))),
    "against_the_rest": (
        "x",
        lambda x: (x.exp()[:, 0] / x.exp()[:, 1:-1].sum(1)).log(),
        lambda x: x[:, 0] - x[:, 1:-1].logsumexp(1),
    ),
    "without_diagonal": (
        "flat",
        lambda x: (x.exp().sum(1) - x.exp().diag()).log(),
        lambda x: x.masked_fill(rows(x) == rows(x)[:, None], -INF).logsumexp(1),
    ),
    "spatial": ("x", spatial, lambda x: x.view(2, -1).softmax(-1).view(2, 3, 2, 3)),
    "softmax_twice": ("x", lambda x: naive(naive(x) * 4), lambda x: (x.softmax(1) * 4).softmax(1)),
}


def make_inputs(names, device, dtype=torch.float32):
    index = torch.arange(N, device=device)
    tensors = {
        "x": logits(N, N, device=device, dtype=dtype),
        "y": logits(N, N, device=device, dtype=dtype, seed=1),
        "far": logits(N, N, device=device, dtype=dtype, seed=2) + (index % 2 * 256).to(dtype),
        "flat": logits(N, N, device=device, dtype=dtype, spread=0.5),
        "w": logits(N, N, device=device, dtype=dtype, center=0, spread=1, seed=3).abs() + 0.25,
        "k": index * 5 % N,
        "keep": (index[:, None] + index) % 2 == 0,
    }
    return [tensors[name] for name in names.split()]


def check_formula(name, device, dtype=torch.float32, grad=True, **options):
    names, formula, *stable = FORMULAS[name]
    compiled, backend = compile_quickly(formula, **options)
    inputs = make_inputs(names, device, dtype)
    check(compiled, stable[0] if stable else formula, inputs, grad)
    assert len(backend.programs) == 1 + grad
    # With no reduction, Inductor gets the stable form to fuse.
    is_pointwise = name in ("softplus", "mixture_of_two")
    assert (min(backend.programs) >= 1) == (backend.left_exponentials == 0) == (not is_pointwise)


@pytest.mark.parametrize("name", FORMULAS)
def test_formula(name):
    check_formula(name, "cpu")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("cross_entropy", torch.bfloat16),
        ("cross_entropy", torch.float64),
        ("softmax", torch.float16),
        ("naive", torch.bfloat16),
        ("entropy", torch.float16),
        ("entropy", torch.float64),
        ("selected", torch.bfloat16),
        ("both_ways", torch.float32),
    ],
    ids=str,
)
def test_types_and_devices(name, dtype, device):
    check_formula(name, device, dtype)


@pytest.mark.parametrize("name", ["safe_softmax", "smoothed", "mean", "indexed", "on_diagonal"])
def test_dynamic_shapes(name):
    check_formula(name, "cpu", dynamic=True)


@pytest.mark.parametrize("name", ["cross_entropy", "naive", "info_nce"])
def test_inference(name):
    check_formula(name, "cpu", grad=False)
