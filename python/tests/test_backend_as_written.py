"""What is right in eager PyTorch stays right through the backend."""

import pytest

pytest.importorskip("torch")

import torch
from backend_support import compile_quickly, logits

LOWEST = torch.finfo(torch.float32).min


def draw(device, *shape, seed=0, mask=None):
    x = logits(*shape, device=device, center=0, spread=1, seed=seed)
    if mask:
        x[..., 5::8] = mask
    return x


def assert_as_written(function, inputs, **bounds):
    compiled, backend = compile_quickly(function)
    torch.testing.assert_close(compiled(*inputs), function(*inputs), **bounds)
    assert backend.programs[0] > 0
    return backend


def narrow(x):
    return x.bfloat16().float()


def residue(x):
    p = x.softmax(1)
    return p - narrow(p)


def straight_through(x):
    p = x.softmax(1)
    return p + (narrow(p) - p).detach()


def through_views(x):
    p = x.softmax(1)
    return p - narrow(p[None])[0]


ROUNDINGS = {
    "residue": residue,
    "straight_through": straight_through,
    "through_views": through_views,
    "computed_twice": lambda x: x.softmax(1) - narrow(x.softmax(1)),
    "logsumexp": lambda x: x.logsumexp(1) - narrow(x.logsumexp(1)),
}


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("name", ROUNDINGS)
def test_a_rounding_that_is_meant(device, name, grad):
    x = draw(device, 4, 8).requires_grad_(grad)
    assert_as_written(ROUNDINGS[name], [x], rtol=0, atol=2e-6)


def test_a_rounding_that_is_left_to_inductor(device):
    def function(x):
        p = x.softmax(1)[:, :3]
        return p - narrow(p)

    x = draw(device, 4, 8)
    found = torch.compile(function, backend="softmax_mlir")(x)
    torch.testing.assert_close(found, function(x), rtol=0, atol=2e-6)


def test_a_rounding_that_only_stores_is_left_out(device):
    x = draw(device, 4, 8) + 100
    compiled, _ = compile_quickly(lambda x: x.exp().sum(1).half().float().log())
    torch.testing.assert_close(compiled(x), x.logsumexp(1))


SUMS = {
    "log_ratio": lambda x, y: (x.log_softmax(1) - y.log_softmax(1)).sum(1),
    "small_factor": lambda x, y: (0.01 * x.log_softmax(1)).sum(1),
    "mean_logit": lambda x, y: (x.softmax(1) * x).sum(1),
    "second_moment": lambda x, y: (x.softmax(1) * x * x).sum(1),
    "large_weights": lambda x, y: (x.softmax(1) * (y.clamp(0, 1) * 3e38)).sum(1),
}


@pytest.mark.parametrize("mask", [-1e9, LOWEST])
@pytest.mark.parametrize("name", SUMS)
def test_a_sum_under_a_finite_mask(device, name, mask):
    inputs = [draw(device, 4, 64, seed=seed, mask=mask) for seed in (0, 1)]
    assert_as_written(SUMS[name], inputs, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("size", [1e20, 1e-25])
def test_factors_that_keep_a_dot_product_in_range(device, size):
    def attend(q, k, v):
        return ((q / size) @ (k * (1 / size)).mT).softmax(-1) @ v

    q, k, v = (draw(device, 2, 8, 16, seed=seed) for seed in range(3))
    assert_as_written(attend, [q * size, k * size, v], rtol=0, atol=2e-5)
