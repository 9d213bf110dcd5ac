"""Attention with a gradient through the torch.compile backend."""

import pytest

pytest.importorskip("torch")

import torch
from attention_forms import CALLS, FORMULAS, MATMULS, alibi, make, naive, repeat, sdpa, triangle
from backend_support import aten, check, compile_quickly, run
from softmax_mlir.torch._backend import rule, training
from torch.utils.checkpoint import checkpoint

OURS = torch.ops.softmax_mlir


@pytest.fixture
def always(monkeypatch):
    """The rule would leave such small cases to PyTorch."""
    monkeypatch.setattr(training, "is_faster", lambda *_: True)


def count_taken(backend):
    """A program that shares its mask's survey is no longer a `_train`."""
    forward = [*backend.find(OURS._train.default)[0], *backend.find(OURS._run.default)[0]]
    return sum("softmax.dot" in node.args[0] for node in forward)


def train(function, inputs, exact=None, tolerance=None, **options):
    """Checks that no product is left in either pass."""
    compiled, backend = compile_quickly(function, **options)
    check(compiled, exact or function, inputs, tolerance=tolerance)
    left = {node.target for graph in backend.graphs for node in graph.nodes}
    assert count_taken(backend) == 1 and left.isdisjoint(MATMULS)
    assert not any("attention" in str(target) for target in left)
    return compiled, backend


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name, device, always):
    function, count = FORMULAS[name]
    _, backend = train(function, make(device, e=3))
    assert len(backend.find(OURS._train.default)[0][0].args[1]) == count


@pytest.mark.parametrize("name", CALLS)
def test_sdpa(name, device, always):
    train(CALLS[name][0], make(device, torch.bfloat16, groups=2))


def test_naive_softmax_does_not_overflow(device, always):
    train(naive, make(device), lambda q, k, v, bias: (q @ k.mT * 32).softmax(-1) @ v, 1e-4)


def test_a_layer_under_autocast_and_checkpointing(device, always):
    def layer(q, k, v, bias):
        s = q @ repeat(k, q).mT
        s *= 0.25
        s += bias
        return (s.softmax(-1, dtype=torch.float32).to(q.dtype) @ repeat(v, q)).to(q.dtype)

    def model(*inputs):
        with torch.autocast(device, torch.bfloat16):
            return checkpoint(layer, *inputs, use_reentrant=False)

    _, backend = train(model, make(device, groups=2), layer, 2e-2)
    assert backend.find(OURS._train.default)[0][0].args[1][0].meta["val"].dtype == torch.bfloat16
    assert not torch.is_autocast_enabled(device)


def test_dynamic_sizes(device, always):
    compiled, backend = train(triangle, make(device, batch=3), dynamic=True)
    check(compiled, triangle, make(device, batch=6, m=19, n=40))
    assert len(backend.graphs) == 2


def test_dropout(device, always):
    def layer(q, k, v, bias):
        return sdpa(q, k, v, dropout_p=0.5)

    compiled, backend = compile_quickly(layer)
    q, k, _, bias = make(device)
    weights, *_, dv, _ = run(compiled, [q, k, torch.eye(7, device=device).repeat(2, 4, 1, 1), bias])
    assert len(backend.find(OURS._attention.default)[0]) == 1
    assert 0.4 < (weights == 0).float().mean() < 0.6
    (grad,) = run(lambda y: y, [weights])[1:]
    torch.testing.assert_close(dv, weights.mT @ grad)


def detached(q, k, v, bias):
    e = (q @ k.mT).exp()
    return e / e.sum(-1, keepdim=True).detach() @ v


def without_a_gradient(q, k, v, bias):
    s = q @ k.mT
    with torch.no_grad():
        other = s * 2
    return (s + other).softmax(-1) @ v


def overwritten(q, k, v, bias):
    bias = bias * 2
    s = q @ k.mT + bias
    bias.zero_()
    return s.softmax(-1) @ v + bias.sum()


def with_a_penalty(q, k, v, bias):
    s = q @ k.mT
    return s.softmax(-1) @ v + s.logsumexp(-1).mean()


LEFT = {
    "detached": (detached, None),
    "without_a_gradient": (without_a_gradient, None),
    "overwritten": (overwritten, None),
    "with_a_penalty": (with_a_penalty, None),
    "with_the_weights": (lambda q, k, v, bias: ((p := (q @ k.mT).softmax(-1)) @ v, p), None),
    "in_logarithms": (
        lambda q, k, v, bias: ((q @ k.mT + 100).exp() @ v.abs()).log(),
        lambda q, k, v, bias: ((q @ k.mT).exp() @ v.abs()).log() + 100,
    ),
}


@pytest.mark.parametrize("name", LEFT)
def test_what_one_program_would_get_wrong(name, always):
    function, exact = LEFT[name]
    check(compile_quickly(function)[0], exact or function, make("cpu"))


def test_pytorchs_own_finite_mask_hides(always, monkeypatch):
    def as_for_cudnn(graph, rival):
        (hidden,) = graph.find_nodes(op="call_function", target=aten.scalar_tensor.default)[:1]
        assert hidden.args[0] == -torch.inf
        hidden.update_arg(0, -65504.0)
        return rewrite(graph, rival)

    rewrite = training._rewrite
    monkeypatch.setattr(training, "_rewrite", as_for_cudnn)
    train(CALLS["blind_rows"][0], make("cpu"))


@pytest.mark.parametrize(
    ("function", "keys", "taken"),
    [(triangle, 1024, 1), (triangle, 128, 0), (CALLS["causal"][0], 1024, 0)],
)
def test_the_rule_for_the_cpu(function, keys, taken):
    compiled, backend = compile_quickly(function)
    compiled(*(x.requires_grad_() for x in make("cpu", n=keys)))
    assert count_taken(backend) == taken


@pytest.mark.parametrize(
    ("change", "is_taken"),
    [
        ({}, False),
        ({"keys": 4096}, True),
        ({"masks": (torch.bool,)}, True),
        ({"masks": (torch.bfloat16,), "keys": 512}, False),
        ({"masks": (torch.bool,), "has_dropout": True}, False),
        ({"keys": 4096, "head_size": 256}, False),
        ({"keys": 4096, "dtype": torch.float32}, False),
    ],
)
def test_the_rule_for_hopper(change, is_taken, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    case = rule.Case(rule.Rival.FUSED, torch.device("cuda"), torch.bfloat16, 64, 1024, ())
    assert rule.is_faster(case._replace(**change)) == is_taken


def test_through_inductor(device, always):
    torch.compiler.reset()
    with (
        torch.profiler.profile() as profile,
        torch.compiler.config.patch(force_disable_caches=True),
    ):
        check(torch.compile(alibi, backend="softmax_mlir"), alibi, make(device))
    assert "softmax_mlir::_train" in {event.name for event in profile.events()}


def count_surveys(backend):
    """In each graph: the programs that survey a mask, and those that take what they find."""
    texts = [[node.args[0] for node in each] for each in backend.find(OURS._run.default)]
    return [
        tuple(sum(f"softmax.{op}" in text for text in each) for op in ("survey", "needs_mask"))
        for each in texts
    ]


@pytest.mark.parametrize(("grad", "dynamic"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("kind", ["tensor", "lowest", "ids"])
def test_layers_share_what_is_known_of_their_mask(kind, grad, dynamic, device, always):
    ids = (torch.arange(300, device=device) // 110)[None, None]
    seen = (ids[..., None] == ids[..., None, :]).tril()
    given = {"tensor": seen, "lowest": seen, "ids": ids}[kind]

    def model(x, mask):
        if kind == "lowest":
            mask = torch.where(mask, 0, torch.finfo(torch.float32).min).to(x.dtype)
        elif kind == "ids":
            mask = mask[..., None] == mask[..., None, :]
        for _ in range(3):
            x = sdpa(x, x * 0.5, x.cos(), mask)
        return x

    compiled, backend = compile_quickly(model, dynamic=dynamic)
    check(compiled, model, [torch.randn(1, 2, 300, 8, device=device), given], grad)
    assert count_surveys(backend) == ([(1, 3), (0, 3)] if grad else [(1, 3)])
