"""linear_cross_entropy and linear_log_probs, against all logits in f64."""

import functools
import math
from unittest import mock

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from head_support import Watch, assert_gradients, make_head, write_log_probs, write_loss
from softmax_mlir.torch import _product_sum
from softmax_mlir.torch._head import Head
from support import capture
from torch.utils.checkpoint import checkpoint
from torch_support import get_leaves, widen

DTYPES = torch.float32, torch.bfloat16, torch.float16, torch.float64


def check(function, reference, *args, grad_scale=0.75, **options):
    exact = {name: each for name, each in options.items() if name != "workspace"}
    wide = widen((args, exact))
    found, expected = function(*args, **options), reference(*wide[0], **wide[1])
    found, expected = ([x] if isinstance(x, torch.Tensor) else x for x in (found, expected))
    wide_dtype = torch.float64 if args[0].dtype == torch.float64 else torch.float32
    bound = 1e-12 if wide_dtype == torch.float64 else 1e-5
    for own, other in zip(found, expected, strict=True):
        assert own.dtype == wide_dtype
        torch.testing.assert_close(own.double(), other, rtol=bound, atol=10 * bound)
    if leaves := get_leaves((args, options)):
        grads = [(torch.randn(x.shape) * grad_scale).to(x) for x in found]
        assert_gradients(
            torch.autograd.grad(found, leaves, grads),
            torch.autograd.grad(expected, get_leaves(wide), [x.double() for x in grads]),
            args[0].dtype,
        )


check_loss = functools.partial(check, ours.linear_cross_entropy, write_loss)
check_log_probs = functools.partial(check, ours.linear_log_probs, write_log_probs)


@pytest.fixture(params=["cpu", "fused", "cuda"])
def device(request, monkeypatch):
    """With "fused", the CPU runs a GPU's programs."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if request.param == "fused":
        monkeypatch.setattr(Head, "_is_fused", property(lambda self: self._input.itemsize == 2))
    return "cuda" if request.param == "cuda" else "cpu"


def test_known_values(device):
    x = torch.ones(1, 1, device=device, requires_grad=True)
    w = torch.tensor([[0], [math.log(3)]], device=device, requires_grad=True)
    label = torch.tensor([0], device=device)
    loss = ours.linear_cross_entropy(x, w, label)
    dx, dw = torch.autograd.grad(loss, (x, w))
    assert [loss.item(), dx.item(), *dw[:, 0].tolist()] == pytest.approx(
        [1.386294, 0.823959, -0.75, 0.75], abs=1e-6
    )
    _, entropy = ours.linear_log_probs(x, w, label)
    (dw,) = torch.autograd.grad(entropy, w)
    assert [entropy.item(), *dw[:, 0].tolist()] == pytest.approx(
        [0.562335, 0.205990, -0.205990], abs=1e-6
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_chunks_do_not_change_the_result(device, dtype, reduction):
    head = make_head((3, 200), 72, 777, device, dtype)
    for workspace in (1 << 30, 1 << 19):
        check_loss(*head, reduction=reduction, workspace=workspace)


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_options(device, dtype, reduction):
    x, w, labels, bias = make_head((37,), 20, 101, device, dtype)
    shares, weights = torch.rand(37, 101, device=device), torch.rand(101, device=device)
    run = functools.partial(check_loss, reduction=reduction, workspace=8000)
    run(x, w, labels.abs(), ignore_index=100, class_weight=weights)
    run(x, w, labels, bias, softcap=3.0, z_loss=0.1)
    run(x, w, labels, bias, softcap=3.0, z_loss=0.1, label_smoothing=0.2, class_weight=weights)
    run(x, w, shares, label_smoothing=0.2, class_weight=weights)
    run(x, w, shares.requires_grad_(), class_weight=weights.requires_grad_())


@pytest.mark.parametrize("dtype", DTYPES)
def test_log_probs(device, dtype):
    x, w, labels, bias = make_head((2, 150), 64, 500, device, dtype)
    check_log_probs(x, w, labels, temperature=0.7)
    check_log_probs(x, w, labels, bias, temperature=2.0, softcap=4.0, workspace=1 << 17)


def test_layouts(device):
    x, w, labels, _ = make_head((40,), 64, 304, device, torch.bfloat16)
    for own in (x.detach().T.contiguous().T, x.detach().repeat(1, 2)[:, 1::2]):
        for reduction in ("mean", "none"):
            weight = w.detach().T.contiguous().T.requires_grad_()
            check_loss(own.requires_grad_(), weight, labels.int(), reduction=reduction)
    check_loss(x[0], w, labels[1])


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_nothing_overflows(device, dtype, reduction):
    """The logits are exact, and a label's lies thousands below the largest."""
    x, w, labels, bias = make_head((300,), 16, 400, device, dtype)
    x, w = ((8 * each.detach()).round().mul(4).requires_grad_() for each in (x, w))
    bias = torch.zeros_like(bias).masked_fill(torch.arange(400, device=device) > 390, -math.inf)
    check_loss(x, w, labels.clamp(max=390), bias, reduction=reduction)
    check_log_probs(x, w, labels.clamp(max=390), bias)


@pytest.mark.parametrize("dtype", DTYPES[:3])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_an_ignored_token_may_hold_anything(device, dtype, reduction):
    x, w, labels, bias = make_head((600,), 16, 50, device, dtype)
    labels[200:520] = -100
    spoiled = x.detach().masked_fill((labels < 0)[:, None], math.nan).requires_grad_()
    results = []
    for own, target in ((x, labels), (spoiled, labels), (spoiled, labels.cpu())):
        loss = ours.linear_cross_entropy(own, w, target, bias, reduction=reduction)
        results.append([loss, *torch.autograd.grad(loss.sum(), (own, w, bias))])
    torch.testing.assert_close(results[1], results[0], rtol=0, atol=0)
    assert_gradients(results[2], results[0], dtype)
    assert not results[0][1][labels < 0].any()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_no_token_counts(device, reduction):
    x, w, labels, bias = make_head((5,), 8, 9, device, torch.bfloat16)
    for own, target in ((x, torch.full_like(labels, -100)), (x[:0], labels[:0])):
        loss = ours.linear_cross_entropy(own, w, target, bias, reduction=reduction)
        assert loss.isnan() if reduction == "mean" else not loss.any()
        assert not any(each.any() for each in torch.autograd.grad(loss.sum(), (x, w, bias)))


def test_small_terms_survive_in_float16(device):
    """Each term of the weight's gradient is far below the smallest float16."""
    x, w, labels, _ = make_head((2048,), 8, 4096, device, torch.float16)
    x = (x.detach().abs() * 64).requires_grad_()
    w = (w.detach() / 1024).requires_grad_()
    found, exact = (
        torch.autograd.grad(f(a, b, torch.zeros_like(labels)) / 16, b)[0][1:]
        for f, a, b in ((ours.linear_cross_entropy, x, w), (write_loss, *widen((x, w))))
    )
    torch.testing.assert_close(found.double(), exact, rtol=2e-3, atol=0)


def test_the_weights_gradient_is_rounded_once(device):
    """In bfloat16, a sum of equal terms would stop growing at 256 of them."""
    x = torch.ones(600, 8, device=device, dtype=torch.bfloat16)
    w = x.new_zeros(512, 8).requires_grad_()
    labels = torch.zeros(600, dtype=torch.int64, device=device)
    ours.linear_cross_entropy(x, w, labels, reduction="sum", workspace=1).backward()
    torch.testing.assert_close(w.grad[1:], torch.full_like(w[1:], 600 / 512), rtol=4e-3, atol=0)


@pytest.mark.parametrize("words", [200, 9001])
def test_the_last_product_rounds_the_weights_gradient(device, words, monkeypatch):
    """With many words, the results overwrite the wide sums in several steps."""
    if device == "cpu":
        monkeypatch.setattr(_product_sum, "has_fast_kernels", lambda _: True)
        monkeypatch.setattr(_product_sum, "_FUSED_COLUMNS", 8)
    elif not _product_sum.has_fast_kernels(torch.device(device)):
        pytest.skip("needs sm_90")
    spy = mock.Mock(wraps=_product_sum._define_last_product)
    monkeypatch.setattr(_product_sum, "_define_last_product", spy)
    head = make_head((600,), 24 if device == "cpu" else 2056, words, device, torch.bfloat16)
    check_loss(*head, workspace=words * 1100)
    spy.assert_called_once()


@pytest.mark.parametrize("reduction, products", [("mean", 3), ("none", 4)])
def test_work_and_memory(device, reduction, products):
    x, w, labels, _ = make_head((1024,), 8, 2048, device, torch.float32)
    labels = labels.abs().cpu()

    def count(x, w, labels):
        with Watch() as watch:
            loss = ours.linear_cross_entropy(x, w, labels, reduction=reduction, workspace=1 << 20)
            if loss.requires_grad:
                loss.sum().backward()
        assert watch.largest <= 1 << 20
        return watch.multiplications / (1024 * 8 * 2048)

    assert count(x, w, labels) == products
    assert count(x, w.detach(), labels) == products - 1
    assert count(x.detach(), w.detach(), labels) == 1
    labels[::2] = -100
    assert count(x, w, labels) == products / 2


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_same_call_gives_the_same_bits(device, reduction):
    x, w, labels, bias = make_head((700,), 64, 3000, device, torch.bfloat16)
    results = []
    for _ in range(2):
        loss = ours.linear_cross_entropy(x, w, labels, bias, reduction=reduction, workspace=1 << 21)
        for _ in range(2):
            results.append(
                [loss, *torch.autograd.grad(loss.sum(), (x, w, bias), retain_graph=True)]
            )
    for each in results[1:]:
        torch.testing.assert_close(each, results[0], rtol=0, atol=0)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_higher_derivatives_and_transforms(device, reduction):
    x, w, labels, bias = make_head((4,), 3, 5, device, torch.float64)

    def loss(x, w, bias, function=ours.linear_cross_entropy):
        return function(x, w, labels, bias, reduction=reduction, label_smoothing=0.1).sum()

    assert torch.autograd.gradcheck(loss, (x, w, bias), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(loss, (x, w, bias))
    exact = torch.autograd.grad(loss(x, w, bias, write_loss), x)[0]
    torch.testing.assert_close(torch.func.grad(loss)(x, w, bias), exact)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_compiled_and_checkpointed(device, reduction):
    compiled = torch.compile(
        ours.linear_cross_entropy, backend="aot_eager", fullgraph=True, dynamic=True
    )
    again = functools.partial(checkpoint, ours.linear_cross_entropy, use_reentrant=False)
    for function, tokens in ((compiled, 9), (compiled, 14), (again, 9)):
        head = make_head((2, tokens), 8, 30, device, torch.float32)
        check(function, write_loss, *head, reduction=reduction, z_loss=0.01)
    compiled = torch.compile(ours.linear_log_probs, backend="aot_eager", fullgraph=True)
    check(compiled, write_log_probs, *head, temperature=0.5)


def test_autocast(device):
    x, w, labels, bias = make_head((20,), 16, 30, device, torch.float32)
    with torch.autocast(device, torch.bfloat16):
        found = ours.linear_cross_entropy(x.bfloat16(), w, labels, bias)
    exact = write_loss(x.bfloat16().double(), w.bfloat16().double(), labels, bias.double())
    torch.testing.assert_close(found, exact.float())
    leaves = x, w, bias
    assert_gradients(*(torch.autograd.grad(y, leaves) for y in (found, exact)), torch.bfloat16)


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"target": torch.tensor([0, 5, 1])}, IndexError, "label"),
        ({"target": torch.tensor([0, -1, 1])}, IndexError, "label"),
        ({"target": torch.tensor([0, 1])}, ValueError, r"target must have shape \(3,\)"),
        ({"weight": torch.ones(4, 5)}, ValueError, r"\(words, depth\), not \(3, 4\) and \(4, 5\)"),
        ({"weight": torch.ones(5, 4).half()}, TypeError, "weight must hold torch.float32"),
        ({"bias": torch.ones(4)}, ValueError, "bias must have shape"),
        ({"class_weight": torch.ones(4)}, ValueError, "class_weight must have shape"),
        ({"softcap": 0.0}, ValueError, "softcap must be positive"),
        ({"z_loss": -1.0}, ValueError, "z_loss must be"),
        ({"label_smoothing": 2.0}, ValueError, "label_smoothing must be"),
        ({"workspace": 0}, ValueError, "workspace must be positive"),
        ({"offset": 3}, ValueError, "offset needs a group"),
    ],
)
def test_bad_arguments(change, error, message):
    given = {"input": torch.ones(3, 4), "weight": torch.ones(5, 4), "target": torch.arange(3)}
    with pytest.raises(error, match=message):
        ours.linear_cross_entropy(**given | change)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_a_cuda_graph(reduction):
    """So nothing waits for the GPU."""
    x, w, labels, _ = make_head((600,), 64, 1000, "cuda", torch.bfloat16)

    def step():
        loss = ours.linear_cross_entropy(x, w, labels, reduction=reduction)
        return loss.detach(), *torch.autograd.grad(loss.sum(), (x, w))

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with capture(graph, stream):
        captured = step()
    labels.copy_(labels.flip(0))
    graph.replay()
    torch.testing.assert_close(captured, step(), rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_more_logits_than_an_int_counts(reduction):
    """They are one chunk. The tokens repeat, so that a few give the right values."""
    x, w, labels, _ = make_head((64,), 64, 70001, "cuda", torch.bfloat16)
    many = x.detach().repeat(512, 1).requires_grad_()
    found = ours.linear_cross_entropy(
        many, w, labels.repeat(512), reduction=reduction, workspace=5 << 30
    )
    wide = widen((x, w))
    exact = write_loss(*wide, labels, reduction=reduction)
    torch.testing.assert_close(found.view(-1)[-64:], exact.float().view(-1))
    dx, dw = torch.autograd.grad(found.mean(), (many, w))
    assert_gradients([dx[-64:] * 512, dw], torch.autograd.grad(exact.mean(), wide), x.dtype)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_head_that_takes_several_launches():
    x, w, labels, _ = make_head((4200,), 4096, 70001, "cuda", torch.bfloat16)
    with torch.no_grad():
        found = ours.linear_cross_entropy(x, w, labels, reduction="none")
        exact = write_loss(*widen((x, w)), labels, reduction="none")
    torch.testing.assert_close(found.double(), exact, rtol=1e-5, atol=1e-4)
