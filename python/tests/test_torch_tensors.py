"""The ops on tensors that are out of the ordinary, under tracers, and under saved-tensor hooks."""

import weakref

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from backend_support import compile_quickly
from torch.autograd import forward_ad, graph
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint
from torch_support import NAMES, assert_near, make_calls, random

ATTENTION = "scaled_dot_product_attention"


def bind(name, device="cpu"):
    """A function of the logits alone, and logits for it."""
    if name == ATTENTION:
        return lambda x: ours.scaled_dot_product_attention(x, x, x), random(3, 5, device=device)
    (x, *tensors), others = make_calls(device)[name]
    tensors = [each.detach() for each in tensors]

    def function(x):
        result = getattr(ours, name)(x, *tensors, *others)
        return result.values if name == "softmax_topk" else result

    return function, x.detach()


def free(x, keep=0):
    """A view at an offset, whose address is then not null."""
    view = torch.stack([x, x])[1]
    view.untyped_storage().resize_(keep)
    return view


@pytest.mark.parametrize("name", [*NAMES, ATTENTION])
def test_freed_storage(name, device):
    function, x = bind(name, device)
    function(x)
    gradient = torch.func.grad(lambda x: function(x).sum())
    for call, keep in [(function, 0), (gradient, 0), (gradient, 2 * x.nbytes - 1)]:
        with pytest.raises((ValueError, RuntimeError), match="storage"):
            call(free(x, keep))


def test_freed_storage_that_pytorch_would_read_first():
    x, labels = random(3, 5, device="cpu"), torch.tensor([0, 1, 2])
    for name, call in [
        ("input", lambda: ours.softmax(free(x), 1, dtype=torch.float16)),
        ("input", lambda: ours.logsumexp(free(labels), 0)),
        ("out", lambda: ours.softmax(x, 1, out=free(x))),
        ("target", lambda: ours.cross_entropy(x, free(labels.byte()))),
        ("weight", lambda: ours.binary_cross_entropy_with_logits(x, x, free(x > 0))),
        ("key", lambda: torch.autocast("cpu")(ours.scaled_dot_product_attention)(x, free(x), x)),
    ]:
        with pytest.raises(ValueError, match=f"{name}: it needs"):
            call()


@pytest.mark.parametrize("create_graph", [False, True])
def test_storage_freed_before_the_backward_pass(create_graph, device):
    x = random(4, 5, device=device)[1:].requires_grad_()
    loss = ours.entropy(x).sum()
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="storage"):
        torch.autograd.grad(loss, x, create_graph=create_graph)


def test_freed_storage_in_a_compiled_function(device):
    compiled, x = compile_quickly(lambda x: x.softmax(1))[0], random(4, 5, device=device)[1:]
    compiled(x)
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        compiled(x)


def export(function, x):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    return torch.export.export(module, (x,)).module()


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "make_fx_fake": lambda f, x: make_fx(f, tracing_mode="fake", _allow_non_fake_inputs=True)(x),
    "pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "jit": lambda f, x: torch.jit.trace(f, x),
    "jit_with_grad": lambda f, x: torch.jit.trace(f, x.clone().requires_grad_()),
    "export": export,
    "functionalize": lambda f, x: torch.func.functionalize(f),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("tracer", TRACERS)
def test_traces_hold_for_other_inputs(tracer):
    if tracer.startswith("jit") and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    for name in [*NAMES, ATTENTION]:
        function, x = bind(name)
        traced, other = TRACERS[tracer](function, x), x.flip(1) * 0.5
        assert_near(traced(other), function(other))
        if name != ATTENTION:
            other.requires_grad_()
            assert_near(
                *[torch.autograd.grad(f(other).exp().sum(), other)[0] for f in (traced, function)]
            )


@pytest.mark.parametrize("name", [*NAMES, ATTENTION])
def test_duals_without_grad_mode(name, device):
    function, x = bind(name, device)
    x, tangent = x.double(), x.flip(0).double()
    with torch.no_grad(), forward_ad.dual_level():
        found = forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent
    slope = (function(x + 1e-3 * tangent) - function(x - 1e-3 * tangent)) / 2e-3
    torch.testing.assert_close(found, slope, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("name", NAMES)
def test_meta_tensors(name):
    (function, x), (on_meta, _) = bind(name), bind(name, "meta")
    empty = x.to("meta").requires_grad_()
    found = on_meta(empty)
    assert found.is_meta and found.shape == function(x).shape
    assert torch.autograd.grad(found.sum(), empty)[0].shape == x.shape


def step(function, x):
    logits = x * 2
    return function(logits).square().sum() + logits.div_(3).sin().sum()


def hooked(make_context):
    def run(function, *args):
        with make_context():
            return function(*args)

    return run


def hooks(pack, unpack):
    return hooked(lambda: graph.saved_tensors_hooks(pack, unpack))


SHARING = {
    "checkpoint": lambda *args: checkpoint(*args, use_reentrant=False),
    "same": hooks(lambda x: x, lambda x: x),
    "data": hooks(lambda x: x.data, lambda x: x),
    "late_copy": hooks(lambda x: [x.detach()], lambda x: x[0].clone()),
}


@pytest.mark.parametrize("way", SHARING)
@pytest.mark.parametrize("name", NAMES)
def test_logits_changed_under_hooks(name, way, device):
    function, x = bind(name, device)
    loss = SHARING[way](step, function, x.requires_grad_())
    if name in ("softmax", "log_softmax"):
        assert_near(*[torch.autograd.grad(y, x)[0] for y in (loss, step(function, x))])
    else:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_logits_changed_after_a_compiled_loss():
    torch.compiler.reset()
    function = torch.compile(lambda x: x.logsumexp(1), backend="softmax_mlir")
    x = random(3, 5, device="cpu", grad=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        SHARING["checkpoint"](step, function, x).backward()


def test_changes_that_do_no_harm(device):
    function, x = bind("cross_entropy", device)
    x.requires_grad_()
    (expected,) = torch.autograd.grad(step(lambda x: function(x.clone()), x), x)
    assert_near(
        torch.autograd.grad(hooks(torch.clone, lambda x: x)(step, function, x), x)[0], expected
    )
    with graph.allow_mutation_on_saved_tensors():
        assert_near(torch.autograd.grad(step(function, x), x)[0], expected)
    # The change is outside of what is computed again.
    found = SHARING["checkpoint"](ours.softmax, x, 1).mul_(2)
    assert_near(*[torch.autograd.grad(y[0, 0], x)[0] for y in (found, 2 * x.softmax(1))])


def test_checkpointing_still_frees_the_logits():
    def loss(x):
        logits = x * 2
        storages.append(weakref.ref(logits.untyped_storage()))
        return ours.entropy(logits).sum()

    storages = []
    found = SHARING["checkpoint"](loss, random(3, 5, device="cpu", grad=True))
    assert storages[0]() is None
    found.backward()
