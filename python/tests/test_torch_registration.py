"""The ops under opcheck, autocast, torch.compile and CUDA graphs."""

import itertools

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from support import capture
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional
from torch.utils._pytree import tree_leaves
from torch_support import NAMES, assert_near, make_calls, random


@pytest.fixture(autouse=True)
def reset():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, device):
    tensors, others = make_calls(device)[name]
    op = getattr(torch.ops.softmax_mlir, name).default
    assert set(torch.library.opcheck(op, tensors + others).values()) == {"SUCCESS"}
    transposed = tuple(each.detach().T.contiguous().T.requires_grad_() for each in tensors)
    torch.library.opcheck(op, transposed + others, test_utils="test_faketensor")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_autocast(name, dtype, device):
    tensors, others = make_calls(device, dtype)[name]
    peers = {"softmax_topk": "softmax", "entropy": "loss", "kl_div_logits": "loss"}
    with torch.autocast(device, torch.bfloat16):
        found = tree_leaves(getattr(ours, name)(*tensors, *others))[0]
        mapped = torch.vmap(lambda *t: getattr(ours, name)(*t, *others))(
            *[t[None] for t in tensors]
        )
        if peers.get(name) == "loss":
            expected = functional.mse_loss(tensors[0], tensors[0])
        elif name in peers:
            expected = tensors[0].softmax(0)
        else:
            expected = (getattr(functional, name, None) or getattr(torch, name))(*tensors, *others)
    assert found.dtype == tree_leaves(mapped)[0].dtype == expected.dtype
    assert_near(found, tree_leaves(mapped)[0][0])
    assert torch.autograd.grad(found.sum(), tensors[0])[0].dtype == dtype


def test_autocast_with_mixed_types(device):
    """It leaves float64 as it is, and makes the others float32."""
    for first, second in itertools.permutations([torch.float64, torch.bfloat16, torch.float32], 2):
        x, y = random(4, 8, device=device, dtype=first), torch.rand(4, 8).to(device, second)
        with torch.autocast(device, torch.bfloat16):
            for name in ("binary_cross_entropy_with_logits", "cross_entropy"):
                found, peer = (getattr(each, name)(x, y) for each in (ours, functional))
                assert found.dtype == peer.dtype
                assert_near(found, getattr(functional, name)(x.double(), y.double()))
            assert ours.kl_div_logits(x, y).dtype == functional.mse_loss(x, y).dtype
            weighted = ours.binary_cross_entropy_with_logits(x, x, y)
            assert weighted.dtype == torch.promote_types(first, torch.float32)


def use_everything(x, y, labels, temperature=0.7, smoothing=0.1):
    total = ours.cross_entropy(x, labels, label_smoothing=smoothing)
    total = total + ours.binary_cross_entropy_with_logits(x, ours.softmax(y, -1))
    rows = ours.logsumexp(x, 1) + ours.entropy(x) + ours.kl_div_logits(x, y)
    top = ours.softmax_topk(x, 3, temperature=temperature)
    return total + rows.sum() + top.values.sum() + ours.log_softmax(x.T, 1, x.dtype).mean()


def make_inputs(rows, width, device):
    x, y = (random(rows, width, device=device, grad=True) for _ in range(2))
    return x, y, torch.randint(width, (rows,), device=device)


def step(function, inputs):
    loss = function(*inputs)
    return loss.detach(), *torch.autograd.grad(loss, inputs[:2])


def test_one_graph_serves_all_shapes(device):
    # Inductor takes long to build C++ for the CPU, and has a smaller test below.
    counter = CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")
    compiled = torch.compile(use_everything, backend=counter, fullgraph=True, dynamic=True)
    counts = []
    for rows, width in [(4, 7), (9, 33), (5, 300)]:
        inputs = make_inputs(rows, width, device)
        torch.testing.assert_close(step(compiled, inputs), step(use_everything, inputs))
        counts.append(counter.frame_count)
    assert counts[0] == counts[-1]


def test_inductor_under_autocast(device):
    def loss(x, w, labels):
        with torch.autocast(device, torch.bfloat16):
            return ours.cross_entropy((x @ w).mT, labels)

    x, w = (
        random(*s, device=device, dtype=torch.bfloat16, grad=True) for s in [(2, 4, 8), (8, 16)]
    )
    inputs = x, w, torch.randint(16, (2, 4), device=device)
    found = step(torch.compile(loss, fullgraph=True), inputs)
    torch.testing.assert_close(found, step(loss, inputs))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y, dim: ours.softmax(x),
        lambda x, y, dim: ours.softmax(x, dim, out=torch.empty_like(x)),
        lambda x, y, dim: ours.logsumexp(y, 0) + ours.entropy(x, dim),
        lambda x, y, dim: ours.cross_entropy(x, y.byte(), size_average=False),
    ],
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_rare_arguments_break_no_graph(call):
    args = random(2, 3, device="cpu"), torch.tensor([2, 0]), 1
    compiled = torch.compile(call, backend="eager", fullgraph=True, dynamic=True)
    assert torch.equal(compiled(*args), call(*args))


def test_dynamo_does_not_compile_the_kernels():
    skipped = torch.compiler.disable(lambda x: op(x, [0]), recursive=False)
    op, x = torch.ops.softmax_mlir.entropy.default, random(5, 11, device="cpu", grad=True)
    counter = CompileCounterWithBackend("eager")
    assert_near(torch.compile(lambda x: skipped(x), backend=counter)(x), ours.entropy(x, 0))
    assert counter.frame_count == 0


def test_meta_and_inference_tensors():
    assert ours.entropy(torch.empty(2, 3, 4, device="meta"), 1).shape == (2, 4)
    with torch.inference_mode():
        x = random(2, 3, device="cpu")
        assert_near(ours.softmax(x, 1), x.softmax(1))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graph():
    inputs, graph, stream = (
        make_inputs(8, 50257, "cuda"),
        torch.cuda.CUDAGraph(),
        torch.cuda.Stream(),
    )
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(use_everything, inputs)
    with capture(graph, stream):
        captured = step(use_everything, inputs)
    fresh = make_inputs(8, 50257, "cuda")
    for old, new in zip(inputs, fresh, strict=True):
        old.detach().copy_(new.detach())
    graph.replay()
    torch.testing.assert_close(captured, step(use_everything, fresh))
