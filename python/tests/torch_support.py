"""What the tests of softmax_mlir.torch share."""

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
