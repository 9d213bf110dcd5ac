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


def test_changing_the_logits_before_backward_is_caught(device):
    x = random(2, 3, device=device, grad=True) * 1
    loss = ours.cross_entropy(x, torch.tensor([0, 1], device=device))
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
