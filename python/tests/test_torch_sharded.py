"""sharded_cross_entropy in two processes on gloo, and in one on NCCL."""

import datetime
import functools
import math

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from torch import distributed
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch_support import assert_near, make_grad, random

COMPILED = torch.compile(ours.sharded_cross_entropy, backend="aot_eager", fullgraph=True)


class Collectives(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += "c10d" in op.namespace
        return op(*args, **(kwargs or {}))


def check(x, labels, bounds, function=ours.sharded_cross_entropy, pass_offset=True, **options):
    """`bounds` has the first and last class of each rank."""
    first, end = bounds[distributed.get_rank()]
    shard, whole = x[..., first:end].requires_grad_(), x.double().requires_grad_()
    found = function(shard, labels, offset=first if pass_offset else None, **options)
    exact = functional.cross_entropy(whole.flatten(0, -2), labels.flatten(), **options)
    assert found.dtype == x.dtype
    assert_near(found, exact.view(labels.shape) if exact.dim() else exact)
    grad = make_grad(found)
    found.backward(grad)
    exact.backward(grad.double().view_as(exact))
    assert_near(shard.grad, whole.grad[..., first:end])


def check_shards(device):
    x, labels = random(2, 3, 40, device=device), torch.randint(40, (2, 3), device=device)
    labels[0] = torch.tensor([12, 13, 7])
    for reduction in ("mean", "sum", "none"):
        check(x, labels, [(0, 13), (13, 40)], reduction=reduction, ignore_index=7)
    check(x, labels, [(0, 20), (20, 40)], pass_offset=False)
    check(x, labels, [(25, 40), (0, 25)])
    check(x, labels, [(0, 40), (40, 40)])
    check(x.bfloat16(), labels, [(0, 13), (13, 40)])
    check(x.double(), labels, [(0, 13), (13, 40)])
    with Collectives() as collectives:
        check(x, labels, [(0, 13), (13, 40)])
    assert collectives.count == 1
    # For CUDA tensors on gloo, the all-gather breaks the graph.
    compiled = torch.compile(ours.sharded_cross_entropy, backend="aot_eager")
    for group in (None, distributed.new_group([0, 1])):
        function = functools.partial(COMPILED if device == "cpu" else compiled, group=group)
        check(x, labels, [(0, 13), (13, 40)], function)


def check_special_rows(device):
    rank, inf, nan = distributed.get_rank(), math.inf, math.nan
    rows = [[-inf, -inf, 1e8, 1e8], [nan, 0, 0, 0], [0, 0, inf, 0]]
    x = torch.tensor(rows, device=device).chunk(2, 1)[rank].requires_grad_()
    loss = ours.sharded_cross_entropy(
        x, torch.tensor([3, -100, 0], device=device), reduction="none"
    )
    assert_near(loss.cpu(), torch.tensor([math.log(2), 0, nan]))
    loss.sum().backward()
    expected = torch.tensor([[0, 0, 0.5, -0.5], [0] * 4, [nan] * 4])
    assert_near(x.grad.cpu(), expected.chunk(2, 1)[rank])


def check_mistakes(device):
    x = random(2, 3 + distributed.get_rank(), device=device, grad=True)
    labels = torch.tensor([0, 1], device=device)
    # On a GPU these are assertions, which end the context.
    if device == "cpu":
        with pytest.raises(RuntimeError, match="offset"):
            ours.sharded_cross_entropy(x, labels)
        for function, bad in ((ours.sharded_cross_entropy, -1), (COMPILED, 6)):
            with pytest.raises(IndexError, match=rf"label out of range: {bad} is not in \[0, 6\)"):
                function(x[:, :3], torch.tensor([5, bad]))
    with pytest.raises(ValueError, match="target"):
        ours.sharded_cross_entropy(x, labels[:1])
    loss = ours.sharded_cross_entropy(x[:, :3], labels)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(loss, x, create_graph=True)


def check_changed_logits(device):
    x = random(2, 3, device=device, grad=True) * 1
    with torch.autograd.graph.saved_tensors_hooks(torch.detach, torch.detach):
        loss = ours.sharded_cross_entropy(x, torch.tensor([0, 1], device=device))
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def join(backend, folder, rank, size):
    timeout = datetime.timedelta(seconds=120)
    distributed.init_process_group(backend, f"file://{folder}/store", timeout, size, rank)


def work(rank, folder, device):
    join("gloo", folder, rank, 2)
    torch.manual_seed(0)
    check_shards(device)
    check_special_rows(device)
    check_mistakes(device)
    check_changed_logits(device)
    distributed.barrier()
    distributed.destroy_process_group()


def test_two_processes_on_gloo(device, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(work, (tmp_path, device), nprocs=2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_one_process_on_nccl(tmp_path, monkeypatch):
    """NCCL wants a GPU for each process."""
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    join("nccl", tmp_path, 0, 1)
    try:
        x = random(64, 50257, device="cuda", dtype=torch.bfloat16)
        labels = torch.randint(50257, (64,), device="cuda")
        for function in (ours.sharded_cross_entropy, COMPILED):
            check(x, labels, [(0, 50257)], function, reduction="sum")
    finally:
        distributed.destroy_process_group()
