"""The arguments, layouts and special values of softmax_mlir.torch's functions."""

import itertools
import math

import numpy as np
import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
import torch_support as exact
from softmax_mlir import _function
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch_support import assert_near, compare, random

LAYOUTS = {
    "dense": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "sliced": lambda x: x[1:, :, :-1, 1:],
    "strided": lambda x: x[..., ::2],
    "expanded": lambda x: x[:, :1].expand(-1, 3, -1, -1),
    "ones": lambda x: x[:1, :, :1],
    "empty": lambda x: x[:, :0],
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def lay_out(layout, device, grad=True):
    return LAYOUTS[layout](random(3, 4, 5, 6, device=device)).requires_grad_(grad)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, device):
    x = lay_out(layout, device)
    for dim in range(4):
        assert compare(ours.softmax, torch.softmax, x, dim).is_contiguous()
    for dim, keepdim in [(1, True), (-1, False), ((0, 2), False), ((3, 1, 2), True)]:
        compare(ours.logsumexp, torch.logsumexp, x, dim, keepdim)
    if x.numel():
        labels = torch.randint_like(x[:, 0], x.shape[1], dtype=torch.int64)
        compare(ours.cross_entropy, functional.cross_entropy, x, labels, reduction="none")


def test_operands_in_different_layouts(device):
    x = random(3, 4, 5, device=device, grad=True)
    other = random(5, 3, 4, device=device).permute(1, 2, 0).requires_grad_()
    compare(ours.kl_div_logits, exact.kl_div_logits, x, other, (1, 2))
    compare(
        ours.binary_cross_entropy_with_logits,
        functional.binary_cross_entropy_with_logits,
        x,
        other.detach().sigmoid(),
        torch.rand(3, 1, 1, device=device),
        reduction="none",
        pos_weight=torch.rand(5, device=device),
    )


def test_nothing_the_size_of_the_logits_is_copied_or_saved(device):
    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            calls.append(op.name())
            return op(*args, **(kwargs or {}))

    calls, saved = [], []
    x = random(2, 7, 33, device=device, dtype=torch.bfloat16)[:, :-1].mT.requires_grad_()
    labels = torch.randint(33, (2, 6), device=device)
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    with torch.autocast(device, torch.bfloat16), hooks, Record():
        loss = ours.cross_entropy(x, labels)
    assert calls == ["softmax_mlir::cross_entropy"]
    assert [t.data_ptr() for t in saved] == [x.data_ptr(), labels.data_ptr()]
    assert_near(loss, functional.cross_entropy(x.double(), labels))
    (dx,) = torch.autograd.grad(loss, x)
    assert (loss.dtype, dx.dtype, dx.stride(1)) == (torch.float32, torch.bfloat16, 1)


def test_new_shapes_and_ranks_share_programs(device):
    ours.softmax(random(2, 3, device=device), 1)
    ours.softmax(random(2, 3, device=device), 0)
    before = len(_function._functions)
    for shape in [(), (1,), (7,), (0, 3), (5, 1), (2, 3, 4), (2, 1, 3, 4, 5), (3, 1031)]:
        for dim in range(max(len(shape), 1)):
            compare(ours.softmax, torch.softmax, random(*shape, device=device), dim)
    assert len(_function._functions) == before


def test_both_signatures_of_softmax(device):
    x = random(2, 3, 4, device=device)
    assert ours.softmax(x, 1, torch.float64).dtype == torch.float64
    assert ours.log_softmax(x, 1, 3, torch.float64).dtype == torch.float64
    assert ours.softmax(x, 1, None, dtype=torch.float64).dtype == torch.float64
    with pytest.warns(UserWarning, match="pass dim=0") as caught:
        assert_near(ours.softmax(x), x.softmax(0))
    assert caught[0].filename == __file__
    # A narrower type rounds the logits first.
    assert_near(
        ours.softmax(x + 100, 2, dtype=torch.bfloat16), (x + 100).bfloat16().float().softmax(2)
    )


def test_out(device):
    x, out = random(2, 3, device=device), torch.empty(0, device=device)
    assert ours.logsumexp(x, 1, out=out) is out
    assert_near(out, x.logsumexp(1))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("has_labels", [True, False])
def test_cross_entropy_with_every_option(has_labels, reduction, device):
    x, weight = random(6, 9, device=device, grad=True), torch.rand(9, device=device)
    options = {"reduction": reduction, "label_smoothing": 0.1}
    if has_labels:
        target, options["ignore_index"] = torch.tensor([0, 8, 2, 2, 5, 1], device=device), 2
    else:
        target, weight = torch.rand_like(x).requires_grad_(), weight.requires_grad_()
    compare(ours.cross_entropy, functional.cross_entropy, x, target, weight, **options)
    compare(ours.cross_entropy, functional.cross_entropy, x[1], target[1], weight, **options)


def test_types_of_labels_and_weights(device):
    x, labels = random(2, 200, device=device), torch.tensor([199, 3], device=device)
    for dtype in (torch.uint8, torch.int32):
        assert_near(ours.cross_entropy(x, labels.to(dtype)), functional.cross_entropy(x, labels))
    compare(ours.cross_entropy, functional.cross_entropy, x[0], labels[:1])
    bce = ours.binary_cross_entropy_with_logits, functional.binary_cross_entropy_with_logits
    compare(*bce, x, torch.rand_like(x), x > 0)
    for function, peer in [(ours.cross_entropy, functional.cross_entropy), bce]:
        args = x.bfloat16(), torch.rand_like(x)
        assert function(*args).dtype == peer(*args).dtype


@pytest.mark.filterwarnings("ignore:size_average and reduce")
def test_legacy_reductions(device):
    x, y = random(4, 5, device=device), torch.rand(4, 5, device=device)
    for name in ("cross_entropy", "binary_cross_entropy_with_logits"):
        for size_average, reduce in itertools.product([None, False, True], repeat=2):
            options = {"size_average": size_average, "reduce": reduce, "reduction": "sum"}
            compare(getattr(ours, name), getattr(functional, name), x, y, **options)


def test_ignored_rows(device):
    x = torch.tensor([[1e8, 1e8], [math.nan, 0]], device=device, requires_grad=True)
    loss = ours.cross_entropy(x, torch.tensor([0, -100], device=device), reduction="none")
    assert_near(loss.cpu(), torch.tensor([math.log(2), 0]))
    loss.sum().backward()
    assert_near(x.grad.cpu(), torch.tensor([[-0.5, 0.5], [0, 0]]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_entropy_and_divergence(dtype, device):
    x, y = (random(3, 4, 70, device=device, dtype=dtype, grad=True) for _ in range(2))
    for args in [(), (1, True), ((-1, 1),)]:
        compare(ours.entropy, exact.entropy, x, *args)
        compare(ours.kl_div_logits, exact.kl_div_logits, x, y, *args)
    peer = functional.kl_div(x.double().log_softmax(-1), y.double().softmax(-1), reduction="none")
    assert_near(ours.kl_div_logits(x, y, dtype=torch.float32), peer.sum(-1))


def test_topk(device):
    def values(function):
        return lambda x, t, dim: function(x, 3, dim, temperature=t).values

    x = random(4, 50, 6, device=device, grad=True)
    per_row = (torch.rand(4, 6, device=device) + 1).requires_grad_()
    for temperature, dim in [(1, -1), (0.7, -1), (per_row, 1)]:
        compare(values(ours.softmax_topk), values(exact.softmax_topk), x, temperature, dim)
    found = ours.softmax_topk(x, 3)
    assert torch.equal(found.indices, x.topk(3).indices)
    greedy = ours.softmax_topk(torch.tensor([1.0, 5, 5, 2], device=device), 3, temperature=0)
    assert (greedy.values.tolist(), greedy.indices.tolist()[:2]) == ([0.5, 0.5, 0], [1, 2])


@pytest.mark.parametrize("temperature", [0.0, -0.0, 1e-30, 1e-42])
@pytest.mark.parametrize("create_graph", [False, True])
def test_gradients_of_a_frozen_topk(temperature, create_graph, device):
    x = torch.tensor([[1, 5, -math.inf, 2], [3, 1, 2, 0]], device=device, requires_grad=True)
    each = torch.tensor([temperature, 2], device=device, requires_grad=True)
    found = ours.softmax_topk(x, 2, temperature=each).values
    dx, dt = torch.autograd.grad(found.square().sum(), (x, each), create_graph=create_graph)
    warm = exact.softmax_topk(x[1], 2, temperature=each[1]).values
    assert_near(torch.autograd.grad(warm.square().sum(), x, retain_graph=True)[0], dx)
    assert_near(torch.autograd.grad(warm.square().sum(), each)[0], dt)


def test_numpy_names_and_numbers():
    x = random(3, 4, device="cpu")
    for name in ("softmax", "log_softmax", "logsumexp"):
        for options in [{"x": x, "axis": 0}, {"a": x, "dim": np.int64(1)}, {"x1": x, "axis": -1}]:
            compare(getattr(ours, name), getattr(torch, name), **options)
    assert ours.softmax(x, 1, float).dtype == torch.softmax(x, 1, float).dtype
    compare(ours.logsumexp, torch.logsumexp, x, axis=(0, 1), keepdims=True)
    assert_near(ours.entropy(x, axis=0, keepdims=True), exact.entropy(x, 0, True))
    assert_near(ours.kl_div_logits(x, -x, axis=0), exact.kl_div_logits(x, -x, 0))
    found = ours.softmax_topk(x, 2, axis=0, temperature=np.float32(2))
    assert_near(found.values, exact.softmax_topk(x, 2, 0, 2).values)


SCALAR_CALLS = {
    "weight": lambda m, x, c: m.binary_cross_entropy_with_logits(x, x.sigmoid(), c),
    "pos_weight": lambda m, x, c: m.binary_cross_entropy_with_logits(
        x, x.sigmoid(), pos_weight=c.int()
    ),
    "target": lambda m, x, c: m.binary_cross_entropy_with_logits(x.sum(), c / 4),
    "input": lambda m, x, c: m.binary_cross_entropy_with_logits(c, x.sum().sigmoid()),
    "temperature": lambda m, x, c: (m if m is ours else exact).softmax_topk(x, 2, temperature=c)[0],
}


@pytest.mark.parametrize("name", SCALAR_CALLS)
def test_scalars_on_the_cpu(name, device):
    x = random(4, 8, device=device, grad=True) / 8
    c = torch.tensor(2.0, requires_grad="weight" not in name)
    call = SCALAR_CALLS[name]
    compare(lambda *args: call(ours, *args), lambda x, c: call(functional, x, c.to(device)), x, c)


def test_scalars_on_the_cpu_reach_a_gpu():
    with FakeTensorMode():
        x, c = torch.empty(4, 8, device="cuda"), torch.tensor(2.0)
        assert all(call(ours, x, c).is_cuda for call in SCALAR_CALLS.values())
        assert ours.scaled_dot_product_attention(x, x, x, c).is_cuda
        with pytest.raises(ValueError, match="weight must be on cuda"):
            ours.binary_cross_entropy_with_logits(x, x, torch.ones(8))


X, Y = torch.zeros(2, 3), torch.tensor([0, 1])
MISTAKES = [
    (TypeError, "input", lambda: ours.softmax([1.0], 0)),
    (TypeError, "input", lambda: ours.softmax(Y, 0)),
    (TypeError, "dtype", lambda: ours.softmax(X, 0, dtype=torch.int64)),
    (IndexError, "dim", lambda: ours.log_softmax(X, 2)),
    (RuntimeError, "dim", lambda: ours.softmax(X, 0.5)),
    (TypeError, "dim", lambda: ours.softmax(X, 0, axis=1)),
    (TypeError, "keepdim", lambda: ours.logsumexp(X, 0, keepdim=False, keepdims=True)),
    (ValueError, "dim", lambda: ours.logsumexp(X, (1, -1))),
    (TypeError, "out", lambda: ours.logsumexp(X, 1, out=Y)),
    (ValueError, "out", lambda: ours.softmax(X.clone().requires_grad_(), 1, out=X)),
    (ValueError, "target", lambda: ours.kl_div_logits(X, X.T)),
    (ValueError, "target", lambda: ours.kl_div_logits(X, X.to("meta"))),
    (ValueError, "target", lambda: ours.cross_entropy(X, Y[:1])),
    (ValueError, "target", lambda: ours.cross_entropy(X, Y.float())),
    (TypeError, "target", lambda: ours.cross_entropy(X, Y.bool())),
    (ValueError, "input", lambda: ours.cross_entropy(X[0, 0], Y[0])),
    (ValueError, "weight", lambda: ours.cross_entropy(X, Y, torch.ones(2))),
    (ValueError, "weight", lambda: ours.cross_entropy(X, Y, torch.ones(3, requires_grad=True))),
    (ValueError, "reduction", lambda: ours.cross_entropy(X, Y, reduction="max")),
    (ValueError, "label_smoothing", lambda: ours.cross_entropy(X, Y, label_smoothing=1.5)),
    (ValueError, "ignore_index", lambda: ours.cross_entropy(X, X, ignore_index=1)),
    (ValueError, "target", lambda: ours.binary_cross_entropy_with_logits(X, X[0])),
    (ValueError, "pos_weight", lambda: ours.binary_cross_entropy_with_logits(X, X, pos_weight=Y)),
    (ValueError, "weight", lambda: ours.binary_cross_entropy_with_logits(X, X, X[None])),
    (ValueError, "k must", lambda: ours.softmax_topk(X, 4)),
    (ValueError, "k must", lambda: ours.softmax_topk(torch.zeros(2000), 1025)),
    (ValueError, "temperature", lambda: ours.softmax_topk(X, 1, temperature=-1)),
    (ValueError, "temperature", lambda: ours.softmax_topk(X, 1, temperature=X[0])),
]


@pytest.mark.parametrize(("error", "name", "call"), MISTAKES)
def test_mistakes_name_the_argument(error, name, call):
    with pytest.raises(error, match=name):
        call()
