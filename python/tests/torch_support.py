"""What the tests of softmax_mlir.torch share."""

import math

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only

# Relative and absolute. Results are compared with PyTorch's in float64, on the same inputs.
TOLERANCES = {
    torch.float64: (1e-12, 1e-12),
    torch.float32: (1e-5, 4e-6),
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (8e-3, 1e-5),
}


def random(*shape, device, dtype=torch.float32, grad=False):
    """One seed gives the same numbers on every device."""
    return (3 * torch.randn(shape)).to(device, dtype).requires_grad_(grad)


def make_grad(result):
    return torch.randn(result.shape).to(result)


def widen(tree):
    """Floats become new leaves in float64."""

    def convert(t):
        return t.detach().double().requires_grad_(t.requires_grad) if t.is_floating_point() else t

    return tree_map_only(torch.Tensor, convert, tree)


def assert_near(found, exact):
    if not found.is_floating_point():
        torch.testing.assert_close(found, exact.to(found.dtype), equal_nan=True)
        return
    rtol, atol = TOLERANCES[found.dtype]
    torch.testing.assert_close(found.double(), exact.double(), rtol=rtol, atol=atol, equal_nan=True)


def assert_attends(found, query, key, value, *args, **kwargs):
    """An error is relative to the sum of the terms' magnitudes, which may cancel."""
    (q, k, v, *args), kwargs = widen(((query, key, value, *args), kwargs))
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
        exact, terms = (
            torch.nn.functional.scaled_dot_product_attention(q, k, x, *args, **kwargs)
            for x in (v, v.abs())
        )
    assert (found.shape, found.dtype) == (exact.shape, query.dtype)
    relative, absolute = TOLERANCES[found.dtype]
    assert ((found.detach() - exact).abs() <= 2 * relative * terms + absolute).all()


def attend_exactly(q, k, v, attn_mask=None, dropout_p=0, is_causal=False, scale=None, **more):
    """Gives the results, and a function from their cotangents to the sum of the magnitudes of the
    terms of each operand's gradient. `factor` multiplies the weights."""
    if more.get("enable_gqa"):
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    dots = q @ k.mT * scale
    s = (dots / cap).tanh() * cap if (cap := more.get("softcap")) else dots
    i, j = (torch.arange(size, device=s.device) for size in s.shape[-2:])
    added = [torch.zeros_like(s)]
    if attn_mask is not None and attn_mask.is_floating_point():
        added.append(attn_mask)
    elif attn_mask is not None:
        s = s.where(attn_mask, -torch.inf)
    if (slopes := more.get("alibi_slopes")) is not None:
        added.append(-slopes[..., None, None] * (i[:, None] - j).abs())
    s = (s + sum(added)).where((j <= i[:, None]) | (not is_causal), -torch.inf)
    is_blind = s.isneginf().all(-1, keepdim=True)
    logsumexp = s.masked_fill(is_blind, 0).logsumexp(-1)
    if more.get("sinks") is not None:
        logsumexp = logsumexp.logaddexp(more["sinks"])
    p = (s - logsumexp[..., None]).exp()
    weights = p * more.get("factor", 1)
    results = [weights @ v, logsumexp][: 1 + more.get("return_logsumexp", False)]

    def add_up(leaf, grad, *grad_logsumexp):
        with torch.no_grad():
            products = weights * (grad.abs() @ v.abs().mT)
            per_row = products.sum(-1) + sum(each.abs() for each in grad_logsumexp)
            ds = products + p * per_row[..., None]
        total = (ds * (q @ k.detach().abs().mT + q.detach().abs() @ k.mT) * abs(scale)).sum()
        total += (weights.detach() @ v * grad.abs()).sum() + (ds * sum(added)).sum()
        if leaf is more.get("sinks"):
            total = (per_row * leaf).sum()
        return torch.autograd.grad(total, leaf, retain_graph=True)[0].abs()

    return results, add_up


def assert_trains(ours, *args, exact=attend_exactly, size=1, **kwargs):
    """Checks attention's gradients, for cotangents of that `size`."""
    wide = widen((args, kwargs))
    found, (expected, add_up) = tree_leaves(ours(*args, **kwargs)), exact(*wide[0], **wide[1])
    relative = TOLERANCES[args[0].dtype][0]
    for own, other in zip(found, expected, strict=True):
        assert (own - other).abs().max() <= 4 * relative * other.abs().max()
    grads = [(torch.randn(each.shape) * size).to(each) for each in found]
    wide_grads, leaves = [each.double() for each in grads], get_leaves(wide)
    gradients = torch.autograd.grad(found, get_leaves((args, kwargs)), grads)
    others = torch.autograd.grad(expected, leaves, wide_grads, retain_graph=True)
    # A share under 2^-126 may become 0 before the operands multiply it.
    flushed = 2.0**-126 * math.prod(
        1 + x.detach().abs().sum(-1).max().item() for x in (*wide[0][:3], wide_grads[0])
    )
    for own, other, leaf in zip(gradients, others, leaves, strict=True):
        assert own.shape == other.shape
        terms, smallest = add_up(leaf, *wide_grads), torch.finfo(own.dtype).tiny
        assert ((own - other).abs() <= 2 * relative * (terms + smallest) + flushed).all()
        # Roundings are far smaller on average, so a bias shows here.
        assert (own - other).norm() <= relative * (
            other.norm() + terms.norm() / 20 + smallest * own.numel() ** 0.5
        )


def get_leaves(tree):
    return [t for t in tree_leaves(tree) if isinstance(t, torch.Tensor) and t.requires_grad]


def compare(ours, theirs, *args, **kwargs):
    """Checks the result, and the gradient for each argument that requires one."""
    wide_args, wide_kwargs = wide = widen((args, kwargs))
    found, exact = ours(*args, **kwargs), theirs(*wide_args, **wide_kwargs)
    assert_near(found, exact)
    if leaves := get_leaves((args, kwargs)):
        grad = make_grad(found)
        gradients = torch.autograd.grad(found, leaves, grad)
        expected = torch.autograd.grad(exact, get_leaves(wide), grad.to(exact.dtype))
        for pair in zip(gradients, expected, strict=True):
            assert_near(*pair)
    return found


def entropy(x, dim=-1, keepdim=False):
    return torch.special.entr((x - x.logsumexp(dim, True)).exp()).sum(dim, keepdim)


def kl_div_logits(q, p, dim=-1, keepdim=False):
    log_p, log_q = p - p.logsumexp(dim, True), q - q.logsumexp(dim, True)
    return (log_p.exp() * (log_p - log_q)).sum(dim, keepdim)


def softmax_topk(x, k, dim=-1, temperature=1.0):
    if isinstance(temperature, torch.Tensor) and temperature.dim():
        temperature = temperature.unsqueeze(dim)
    return (x / temperature).softmax(dim).topk(k, dim)


def make_calls(device, dtype=torch.float32):
    """For each op, by name: its tensors, which require grad, and its other arguments."""
    torch.manual_seed(0)
    x, y = (random(3, 5, device=device, dtype=dtype, grad=True) for _ in range(2))
    shares = torch.rand_like(x).requires_grad_()
    return {
        "softmax": ((x,), (-1,)),
        "log_softmax": ((x,), (0,)),
        "logsumexp": ((x,), ([1],)),
        "entropy": ((x,), ([-1],)),
        "kl_div_logits": ((x, y), ([-1],)),
        "softmax_topk": ((x,), (3,)),
        "cross_entropy": ((x,), (torch.tensor([4, -100, 0], device=device),)),
        "binary_cross_entropy_with_logits": ((x, shares), ()),
    }


NAMES = list(make_calls("cpu"))
