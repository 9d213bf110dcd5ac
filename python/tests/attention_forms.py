"""Attention as users write it in PyTorch, and inputs for it."""

import math

import torch
import torch.nn.functional as F
from backend_support import aten, logits

MATMULS = aten.mm.default, aten.bmm.default, aten.baddbmm.default


def make(device, dtype=torch.float32, batch=2, heads=4, groups=4, m=5, n=7, d=8, e=8):
    shapes = (batch, heads, m, d), (batch, groups, n, d), (batch, groups, n, e), (batch, 1, m, n)
    options = {"device": device, "dtype": dtype, "center": 0, "spread": 1}
    return [logits(*shape, seed=seed, **options) for seed, shape in enumerate(shapes)]


def ahead(s):
    i, j = (torch.arange(size, device=s.device) for size in s.shape[-2:])
    return j - i[:, None]


def repeat(x, q):
    return x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def alibi(q, k, v, bias):
    slopes = 1 / (2 + torch.arange(q.shape[1], device=q.device, dtype=q.dtype))
    s = 4 * torch.tanh(q @ k.mT / 4)
    s = s + slopes[:, None, None] * ahead(s)
    return s.masked_fill((ahead(s) > 0) | (ahead(s) < -2), -math.inf).softmax(-1) @ v


def triangle(q, k, v, bias):
    s = q @ k.mT / math.sqrt(8)
    seen = torch.ones(s.shape[-2:], dtype=torch.bool, device=s.device).tril()
    p = torch.where(seen, s, torch.finfo(s.dtype).min).softmax(-1)
    return (p @ v).transpose(1, 2).flatten(2)


def naive(q, k, v, bias):
    e = (q @ k.mT * 32).exp()
    return e / e.sum(-1, keepdim=True) @ v


def divided_last(q, k, v, bias):
    e = (q @ k.mT * 32).exp()
    return e @ v / e.sum(-1, keepdim=True)


def shifted_and_divided_last(q, k, v, bias):
    s = torch.einsum("bhid,bhjd->bhij", q, k) + bias
    e = (s - s.amax(-1, keepdim=True)).exp()
    return torch.einsum("bhij,bhje->bihe", e, v) / e.sum(-1).mT[..., None]


def einsums(q, k, v, bias):
    p = torch.einsum("bhjd,bhid->bhji", k, q).softmax(2)
    return torch.einsum("bhje,bhji->bhie", v, p)


def baddbmm(q, k, v, bias):
    q, k, v = (x.flatten(0, 1) for x in (q, k, v))
    return torch.baddbmm(bias[0], q, k.mT, beta=2, alpha=0.25).softmax(-1).bmm(v)


# Each function, and how many inputs its program has: an index mask is none.
FORMULAS = {
    "bias": (lambda q, k, v, bias: (q * 0.5 @ k.mT + bias).softmax(-1) @ v, 4),
    "matrices": (lambda q, k, v, bias: (q[0, 0] @ k[0, 0].T).softmax(1) @ v[0, 0], 3),
    "one_key_matrix": (lambda q, k, v, bias: (q @ k[0, 0].T + bias).softmax(-1) @ v[0, 0], 4),
    "alibi": (alibi, 3),
    "triangle": (triangle, 3),
    "divided_last": (shifted_and_divided_last, 4),
    "einsums": (einsums, 3),
    "baddbmm": (baddbmm, 4),
}
CALLS = {
    "causal": (lambda q, k, v, bias: sdpa(q, k, v, is_causal=True, scale=0.25), 3),
    "bias": (lambda q, k, v, bias: sdpa(q, k, v, bias), 4),
    "blind_rows": (lambda q, k, v, bias: sdpa(q, k, v, bias > 1), 4),
    "index_mask": (lambda q, k, v, bias: sdpa(q, k, v, ahead(bias) < 0), 3),
}


def sdpa(*args, **kwargs):
    return F.scaled_dot_product_attention(*args, enable_gqa=True, **kwargs)
