"""An output layer whose vocabulary is split over two and three processes on gloo."""

import itertools
import math

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from head_support import assert_gradients, make_head, write_log_probs, write_loss
from test_torch_sharded import Collectives, join
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch_support import widen

PAIRS = (ours.linear_cross_entropy, write_loss), (ours.linear_log_probs, write_log_probs)


def differentiate(results, leaves):
    results = [results] if isinstance(results, torch.Tensor) else results
    total = sum((n + 0.5) * each.sum() for n, each in enumerate(results))
    return [*results, *torch.autograd.grad(total, leaves)]


def check(pair, head, ends, **options):
    (x, w, labels, bias), rank = head, distributed.get_rank()
    own = slice(*list(itertools.pairwise([0, *ends]))[rank])
    part, shift = (each.detach()[own].requires_grad_() for each in (w, bias))
    with Collectives() as collectives:
        results = pair[0](
            x, part, labels, shift, group=distributed.group.WORLD, offset=own.start, **options
        )
        forward = collectives.count
        found = differentiate(results, (x, part, shift))
    assert (forward, collectives.count) == (1, 2)
    (*wide, options) = widen((x, w, bias, options))
    *exact, dw, db = differentiate(pair[1](*wide[:2], labels, wide[2], **options), wide)
    count = len(found) if len(part) else -2
    assert_gradients(found[:count], [*exact, dw[own], db[own]][:count], x.dtype)


def check_dtensors(device, size):
    mesh = init_device_mesh(device, (size,))
    x, w, labels, bias = make_head((2, 9), 8, 41, device, torch.float32)
    placed = [
        distribute_tensor(t.detach(), mesh, [p]).requires_grad_()
        for t, p in ((x, Replicate()), (w, Shard(0)), (bias, Shard(0)))
    ]
    for (function, reference), input in itertools.product(PAIRS, (x, placed[0])):
        found = differentiate(function(input, placed[1], labels, placed[2]), (input, *placed[1:]))
        assert found[-2].placements == (Shard(0),)
        wide = widen((x, w, bias))
        exact = differentiate(reference(*wide[:2], labels, wide[2]), wide)
        assert_gradients([getattr(t, "full_tensor", t.clone)() for t in found], exact, x.dtype)


def work(rank, folder, device, size):
    join("gloo", folder, rank, size)
    ends = [13, 30, 41][-size:]
    for dtype in (torch.float32, torch.bfloat16):
        head = make_head((2, 9), 8, 41, device, dtype)
        weights = torch.rand(41).to(device)
        check(PAIRS[0], head, ends)
        check(PAIRS[0], head, ends, reduction="none", softcap=3.0, z_loss=0.1)
        check(PAIRS[0], head, ends, label_smoothing=0.2, class_weight=weights)
        check(PAIRS[1], head, ends, temperature=0.7)
    check(PAIRS[0], head, [41] * size)
    x, w, labels, bias = head
    hidden = bias.detach().masked_fill(torch.arange(41, device=device) < ends[0], -math.inf)
    for pair in PAIRS:
        check(pair, (x, w, labels.where(labels < 0, 40), hidden.requires_grad_()), ends)
    if device == "cpu":
        check_dtensors(device, size)
        with pytest.raises(IndexError, match="label"):
            ours.linear_cross_entropy(x, w, labels * 0 + 41 * size, group=distributed.group.WORLD)
    distributed.barrier()
    distributed.destroy_process_group()


@pytest.mark.parametrize("size", [2, 3])
def test_processes_match_one(device, size, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(work, (tmp_path, device, size), nprocs=size)
