"""Formulas as users write them, with inputs that leave the range of f32 but not that of f64."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional as F

INF = math.inf


class Case(NamedTuple):
    formula: Callable  # As a user writes it.
    by_hand: Callable  # The same function, stabilized by hand.
    inputs: tuple
    share: bool = False  # The result is a share or a ratio, and not of the size of a logit.
    limit: bool = False  # As written it meets 0 * inf even in f64, so `by_hand` is the oracle.
    gradient: bool = True


def draw(*shape, seed):
    """Multiples of 1/64, so that adding an offset to them is exact."""
    return (64 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))).round() / 64


# Rows: ordinary, too high for exp, too low for exp, about as large as an eps, and far apart.
OFFSETS = torch.tensor([[0.0], [150], [-150], [-15], [0]])
X, Y = draw(5, 8, seed=1) + OFFSETS, draw(5, 8, seed=2) + OFFSETS
X[4] -= torch.tensor([0, 0, 120, 200, 0, 150, 110, 0])
Y[4] -= torch.tensor([0, 130, 125, 0, 0, 140, 0, 0])
LABELS = torch.tensor([[1], [7], [0], [4], [3]])  # The last one's probability is e^-200.
KEEP = torch.arange(40).view(5, 8) % 3 != 1
KEEP[4] = X[4] < -100  # This row's maximum is hidden.
HIDDEN = X.masked_fill(~KEEP, -INF)
WIDE = draw(8, seed=3) + torch.tensor([-200, -199, -110, -2, 0, 3, 120, 121])
# The last column is high just where the last row of X is low: shifting rows and columns fails.
RIGHT = torch.cat([Y[:4], draw(1, 8, seed=4) - 120 * ~KEEP[4:]]).T.contiguous()
SEGMENT = torch.tensor([0, 3, 1, 1, 0, 3, 3, 1, 0, 1])  # Segment 2 is empty.
EDGES = draw(10, seed=5) + torch.tensor([0, 150, 0, -150])[SEGMENT]
CHAIN = draw(3, 4, seed=6) + torch.tensor([0, 150, -150, 0])
CHAIN[:2, 1:3] = CHAIN[0, 3] = -INF


def shares(e, dim=1):
    return e / e.sum(dim, keepdim=True)


def shifted_exp(x):
    return (x - x.amax(1, keepdim=True)).exp()


def with_extra(x, logit):
    return F.pad(x, (0, 1), value=logit)


def log_add(x, constant):
    return torch.logaddexp(x, x.new_tensor(math.log(constant)))


def kl(p, q):
    return (p * (p / q).log()).sum(1)


def kl_of_logs(a, b):
    return (a.exp() * (a - b)).sum(1)


def finite(x):
    """Hides as -inf does, even in f64, but makes no NaN."""
    return x.clamp(min=-1e4)


def entropy_by_hand(x):
    return -(x.softmax(1) * finite(x).log_softmax(1)).sum(1)


def plogp(logs):
    return logs.exp() * logs


def jensen_shannon(x, y):
    p, q = x.softmax(1), y.softmax(1)
    return (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2


def jensen_shannon_by_hand(x, y):
    a, b = x.log_softmax(1), y.log_softmax(1)
    middle = torch.logaddexp(a, b) - math.log(2)
    return (kl_of_logs(a, middle) + kl_of_logs(b, middle)) / 2


def guarded_entropy(x):
    p = shares(x.exp())
    return -torch.where(p > 0, p * p.log(), 0).sum(1)


def guarded_shares(x, keep):
    e = x.exp() * keep
    total = e.sum(1, keepdim=True)
    return e / torch.where(total > 0, total, 1)


def guarded_masked_shares(x, keep):
    e = shifted_exp(x) * keep
    return e / (e.sum(1, keepdim=True) + 1e-13)


def guarded_masked_shares_by_hand(x, keep):
    x = (x - x.amax(1, keepdim=True)).masked_fill(~keep, -INF)
    return with_extra(x, math.log(1e-13)).softmax(1)[:, :-1]


def segment_softmax(x, segment):
    e = x.exp()
    return e / e.new_zeros(4).scatter_add(0, segment, e)[segment]


def segment_softmax_by_hand(x, segment):
    return x.masked_fill(segment != segment[:, None], -INF).softmax(1).diagonal()


def sinkhorn(x):
    plan = (x / 0.05).exp()
    plan = plan / plan.sum()
    for _ in range(3):
        plan = shares(shares(plan, 1), 0)
    return plan


def sinkhorn_by_hand(x):
    plan = x / 0.05
    for _ in range(3):
        plan = plan.log_softmax(1).log_softmax(0)
    return plan.exp()


CASES = {
    # The maximum is subtracted, and the value is lost afterwards.
    "log_of_gathered_softmax": Case(
        lambda x, i: -x.softmax(1).gather(1, i).log(),
        lambda x, i: -x.log_softmax(1).gather(1, i),
        (X, LABELS),
    ),
    "log_of_softmax_times_one_hot": Case(
        lambda x, hot: -(x.softmax(1).log() * hot).sum(1),
        lambda x, hot: -(x.log_softmax(1) * hot).sum(1),
        (X, torch.arange(8) == LABELS),
    ),
    "masked_sum_after_the_max": Case(
        lambda x, keep: (shifted_exp(x) * keep).sum(1).log() + x.amax(1),
        lambda x, keep: x.masked_fill(~keep, -INF).logsumexp(1),
        (X, KEEP),
    ),
    "ratio_of_softmaxes": Case(
        lambda x, y: x.softmax(1) / y.softmax(1),
        lambda x, y: (x.log_softmax(1) - y.log_softmax(1)).exp(),
        (X, X + draw(5, 8, seed=7)),
        share=True,
    ),
    # Gradients that divide by a probability.
    "kl_as_p_log_p_over_q": Case(
        lambda x, y: kl(x.softmax(1), y.softmax(1)),
        lambda x, y: kl_of_logs(x.log_softmax(1), y.log_softmax(1)),
        (X, Y),
    ),
    "jensen_shannon": Case(jensen_shannon, jensen_shannon_by_hand, (X, Y)),
    "mixture_of_softmaxes": Case(
        lambda x, y, g: (g * x.softmax(1) + (1 - g) * y.softmax(1)).log(),
        lambda x, y, g: torch.logaddexp(
            g.log() + x.log_softmax(1), (1 - g).log() + y.log_softmax(1)
        ),
        (X, Y, draw(5, 1, seed=8).sigmoid()),
    ),
    "func_grad_of_cross_entropy": Case(
        torch.func.grad(lambda x, i: -shares(x.exp()).gather(1, i).log().sum()),
        lambda x, i: x.softmax(1) - 1.0 * (torch.arange(8) == i),
        (X, LABELS),
        gradient=False,
    ),
    # Guards keep their meaning.
    "eps_in_the_sum_and_in_the_log": Case(
        lambda x: (x.exp() / (x.exp().sum(1, keepdim=True) + 1e-6) + 1e-9).log(),
        lambda x: log_add(with_extra(x, math.log(1e-6)).log_softmax(1)[:, :-1], 1e-9),
        (X,),
    ),
    "eps_in_a_ratio_of_probabilities": Case(
        lambda x, y: (shares(x.exp()) * (shares(x.exp()) / (shares(y.exp()) + 1e-8)).log()).sum(1),
        lambda x, y: kl_of_logs(x.log_softmax(1), log_add(y.log_softmax(1), 1e-8)),
        (X, Y),
    ),
    "eps_after_a_masked_sum": Case(
        guarded_masked_shares, guarded_masked_shares_by_hand, (X, KEEP), share=True
    ),
    "clamp_before_the_log": Case(
        lambda x: shares(x.exp()).clamp(min=1e-7).log(),
        lambda x: x.log_softmax(1).clamp(min=math.log(1e-7)),
        (X,),
    ),
    "clamp_on_the_exponentials": Case(
        lambda x: shares(x.exp().clamp(min=1e-7)),
        lambda x: x.clamp(min=math.log(1e-7)).softmax(1),
        (X,),
        share=True,
    ),
    "where_around_p_log_p": Case(guarded_entropy, entropy_by_hand, (X,)),
    "where_around_the_log": Case(
        lambda x: torch.where(x.softmax(1) > 0, x.softmax(1).log(), 0),
        lambda x: x.log_softmax(1),
        (X,),
    ),
    "where_on_the_sum": Case(
        guarded_shares, lambda x, keep: x.masked_fill(~keep, -INF).softmax(1), (X, KEEP), share=True
    ),
    # What a logit of -inf hides contributes 0.
    "entropy_at_minus_inf": Case(
        lambda x: -plogp(x.log_softmax(1)).sum(1), entropy_by_hand, (HIDDEN,), limit=True
    ),
    "entropy_at_minus_inf_with_nan_to_num": Case(
        lambda x: -plogp(x.log_softmax(1)).nan_to_num().sum(1),
        entropy_by_hand,
        (HIDDEN,),
        limit=True,
    ),
    "chain_of_logaddexp_at_minus_inf": Case(
        lambda x: torch.logaddexp(torch.logaddexp(x[0], x[1]), x[2]),
        lambda x: x.logsumexp(0),
        (CHAIN,),
        limit=True,
    ),
    # No reduction at all.
    "log_of_sigmoid": Case(
        lambda a, b: -(0.5 * (a - b)).sigmoid().log(),
        lambda a, b: -F.logsigmoid(0.5 * (a - b)),
        (WIDE, draw(8, seed=9) - WIDE),
    ),
    "log1p_of_exp": Case(lambda x: x.exp().log1p(), F.softplus, (WIDE,)),
    # Arithmetic on exponentials.
    "base_two": Case(
        lambda x: shares(x.exp2()).log2(),
        lambda x: (x * math.log(2)).log_softmax(1) / math.log(2),
        (X,),
    ),
    "one_added_to_the_sum": Case(
        lambda x: x.exp() / (1 + x.exp().sum(1, keepdim=True)),
        lambda x: with_extra(x, 0).softmax(1)[:, :-1],
        (X,),
        share=True,
    ),
    "product_of_exponentials": Case(
        lambda x, y: shares(x.exp() * y.exp()), lambda x, y: (x + y).softmax(1), (X, -Y), share=True
    ),
    "weighted_logsumexp": Case(
        lambda x, w: (w * x.exp()).sum(1).log(),
        lambda x, w: (x + w.log()).logsumexp(1),
        (X, draw(5, 8, seed=10).exp()),
    ),
    "weighted_logsumexp_with_masked_weights": Case(
        lambda x, w, keep: (x.exp() * (w * keep)).sum(1).log(),
        lambda x, w, keep: (x + w.log()).masked_fill(~keep, -INF).logsumexp(1),
        (X, draw(5, 8, seed=10).exp(), KEEP),
    ),
    # Exponentials that pass through other ops.
    "reshape_after_exp": Case(
        lambda x: shares(x.exp().reshape(10, 4)),
        lambda x: x.reshape(10, 4).softmax(1),
        (X,),
        share=True,
    ),
    "concatenation_after_exp": Case(
        lambda x, y: shares(torch.cat([x.exp(), y.exp()], 1)),
        lambda x, y: torch.cat([x, y], 1).softmax(1),
        (X, Y),
        share=True,
    ),
    "sums_over_two_axes": Case(
        lambda x: shares(x.exp().sum(2)),
        lambda x: x.logsumexp(2).softmax(1),
        (X.view(5, 4, 2),),
        share=True,
    ),
    "segment_softmax_by_scatter_add": Case(
        segment_softmax, segment_softmax_by_hand, (EDGES, SEGMENT), share=True
    ),
    "log_of_cumsum_of_exp": Case(
        lambda x: x.exp().cumsum(0).log(), lambda x: x.logcumsumexp(0), (WIDE,)
    ),
    "log_of_prod_of_shares": Case(
        lambda x, labels: shares(x.exp()).gather(1, labels).prod().log(),
        lambda x, labels: x.log_softmax(1).gather(1, labels).sum(),
        (X, LABELS),
    ),
    "signed_prod_of_exps": Case(
        lambda x, w: (x.exp() * w).prod(0),
        lambda x, w: x.sum(0).exp() * w.prod(0),
        (X[:4], draw(4, 8, seed=12)),
        share=True,
    ),
    "log_of_cumprod_of_sigmoids": Case(
        lambda x: x.sigmoid().cumprod(0).log(), lambda x: F.logsigmoid(x).cumsum(0), (WIDE,)
    ),
    "log_of_matmul_of_exps": Case(
        lambda a, b: (a.exp() @ b.exp()).log(),
        lambda a, b: (a[:, :, None] + b).logsumexp(1),
        (X, RIGHT),
    ),
    "dual_softmax": Case(
        lambda x: (shares(x.exp(), 0) * shares(x.exp(), 1)).log(),
        lambda x: x.log_softmax(0) + x.log_softmax(1),
        (X,),
    ),
    "sinkhorn": Case(
        sinkhorn, sinkhorn_by_hand, ((draw(5, 8, seed=11) + OFFSETS) / 16,), share=True
    ),
}
