"""Second derivatives, forward mode and torch.func, against finite differences and loops."""

import math

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from torch_support import NAMES, assert_near, make_calls, random


def bind(name, device):
    tensors, others = make_calls(device, torch.float64)[name]

    def function(*tensors):
        result = getattr(ours, name)(*tensors, *others)
        return result.values if name == "softmax_topk" else result

    return function, tensors


@pytest.mark.parametrize("name", NAMES)
def test_against_finite_differences(name, device):
    function, tensors = bind(name, device)
    batched = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(function, tensors, check_forward_ad=True, **batched)
    assert torch.autograd.gradgradcheck(function, tensors, check_fwd_over_rev=True, **batched)


@pytest.mark.parametrize("name", NAMES)
def test_transforms(name, device):
    function, tensors = bind(name, device)
    batch = [torch.stack([each, each.flip(0)], 1) for each in tensors]
    expected = torch.stack([function(*[each[:, n] for each in batch]) for n in range(2)])
    assert_near(torch.vmap(function, 1)(*batch), expected)
    jacobian = torch.autograd.functional.jacobian(function, tensors)[0]
    assert_near(torch.func.jacrev(function)(*tensors), jacobian)
    assert_near(torch.func.jacfwd(function)(*tensors), jacobian)

    def total(x):
        return function(x, *tensors[1:]).square().sum()

    hessian = torch.autograd.functional.hessian(total, tensors[0])
    assert_near(torch.func.hessian(total)(tensors[0]), hessian)


def test_arguments_that_depend_on_each_other(device):
    x = random(2, 4, device=device, dtype=torch.float64, grad=True)

    def loss(x):
        return ours.cross_entropy(x, x.sigmoid()) + ours.kl_div_logits(x, x.square()).sum()

    assert torch.autograd.gradcheck(loss, x)
    fused, differentiable = (
        torch.autograd.grad(loss(x), x, create_graph=c)[0] for c in (False, True)
    )
    assert_near(differentiable, fused)


def test_masked_logits_have_finite_second_derivatives(device):
    x = torch.tensor([[0.5, -math.inf, 2]], device=device, requires_grad=True)
    top = ours.softmax_topk(x, 1, temperature=2).values
    for result in (ours.entropy(x), ours.kl_div_logits(2 * x, x), top):
        (first,) = torch.autograd.grad(result.sum(), x, create_graph=True)
        (second,) = torch.autograd.grad(first[0, 0], x)
        assert second.isfinite().all()
        assert (second != 0).tolist() == [[True, False, True]]


INF, NAN = math.inf, math.nan
ROWS = [[1e8, 1e8, 1e8], [-INF, 0, 1], [3e38, -3e38, 0], [-INF] * 3, [INF, 0, 1], [NAN, 0, 1]]


def bce(share, **options):
    return lambda x: ours.binary_cross_entropy_with_logits(
        x,
        torch.full_like(x, share),
        reduction="none",
        **{name: x.new_full((), value) for name, value in options.items()},
    )


def cross_entropy(*target, **options):
    return lambda x: ours.cross_entropy(x, torch.tensor(*target, device=x.device), **options)


SPECIAL = {
    "softmax": lambda x: ours.softmax(x, 0),
    "log_softmax": lambda x: ours.log_softmax(x, 0),
    "logsumexp": lambda x: ours.logsumexp(x, 0),
    "entropy": ours.entropy,
    "student": lambda x: ours.kl_div_logits(x, x.new_tensor([-INF, 0, 2])),
    "teacher": lambda x: ours.kl_div_logits(x.new_tensor([0, 1, 2]), x),
    "label": cross_entropy(2),
    "ignored": cross_entropy(-100, reduction="sum", label_smoothing=0.1),
    "shares": cross_entropy([0, 0.0, 1]),
    "bce_0": bce(0),
    "bce_1": bce(1, pos_weight=2),
    "bce_half": bce(0.5),
    "bce_hidden": bce(0.5, weight=0),
    **{
        f"topk_at_{t}": lambda x, t=t: ours.softmax_topk(x, 2, temperature=x.new_tensor(t)).values
        for t in (0, 0.5, -2)
    },
}


@pytest.mark.parametrize("name", SPECIAL)
def test_transforms_give_the_kernels_special_values(name, device):
    for row in ROWS:
        x = torch.tensor(row, device=device, requires_grad=True)
        found, pull = torch.func.vjp(SPECIAL[name], x)
        expected = SPECIAL[name](x)
        assert_near(found, expected)
        grad = torch.full_like(expected, 0.5)
        (dx,), (exact,) = pull(grad), torch.autograd.grad(expected, x, grad)
        # Where there is no gradient, some elements may have a limit.
        assert_near(dx[~exact.isnan()], exact[~exact.isnan()])


def test_changing_the_logits_before_backward_is_caught(device):
    x = random(2, 3, device=device, grad=True) * 1
    loss = ours.cross_entropy(x, torch.tensor([0, 1], device=device))
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
