"""The plain cross-entropy of a product in bf16 goes to `linear_cross_entropy`, and nothing else."""

import pytest

pytest.importorskip("torch")

import torch
from backend_support import check, compile_quickly, run
from softmax_mlir.torch._backend import layers
from torch.nn import functional

B, T, D, V = 4, 50, 16, 1000
WORKSPACE = 100_000
STEP = torch.ops.softmax_mlir._linear_step.default


@pytest.fixture(autouse=True)
def any_device(monkeypatch):
    monkeypatch.setattr(layers, "has_fast_kernels", lambda _: True)


def make_inputs(device, dtype=torch.bfloat16, length=T):
    torch.manual_seed(0)
    floats = torch.randn(B, length, D), torch.randn(V, D) / 2, torch.randn(V)
    labels = torch.randint(V, (B * length,))
    return [*(x.to(device, dtype) for x in floats), labels.where(labels % 5 > 0, -100).to(device)]


def wide(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def with_bias(x, w, bias, y):
    return functional.cross_entropy(wide(functional.linear(x, w, bias)).view(-1, V), y)


def summed(x, w, bias, y):
    logits = (x @ w.T).flatten(0, 1)
    return functional.cross_entropy(logits, y.clamp(3), ignore_index=3, reduction="sum") + bias[0]


def shifted(x, w, bias, y):
    logits = wide(functional.linear(x, w, bias=bias))[:, :-1].contiguous()
    return functional.cross_entropy(logits.view(-1, V), y.view(B, -1)[:, 1:].flatten())


def regrouped(x, w, bias, y):
    logits = wide(functional.linear(x, w, bias)).view(-1, V // 2)
    return functional.cross_entropy(logits, y.repeat(2) % 100)


def changed(x, w, bias, y):
    logits = wide(functional.linear(x, w, bias))
    flat = logits.view(-1, V)
    flat[:, 0] += 5
    return functional.cross_entropy(flat, y)


def read_twice(x, w, bias, y):
    logits = wide(functional.linear(x, w, bias)).view(-1, V)
    return functional.cross_entropy(logits, y) + logits.square().mean()


def weighted(x, w, bias, y):
    logits = wide(x @ w.T).view(-1, V)
    return functional.cross_entropy(logits, y, wide(bias.detach()).abs()) + bias[0]


def smoothed(x, w, bias, y):
    logits = wide(functional.linear(x, w, bias)).view(-1, V)
    return functional.cross_entropy(logits, y, label_smoothing=0.5)


def with_one_bias(x, w, bias, y):
    return functional.cross_entropy(wide(functional.linear(x, w, bias[0])).view(-1, V), y) + bias[0]


TAKEN = with_bias, summed, shifted
LEFT = regrouped, changed, read_twice, weighted, smoothed, with_one_bias


@pytest.mark.parametrize("loss", TAKEN + LEFT)
def test_forms(device, loss):
    compiled, backend = compile_quickly(loss, workspace=WORKSPACE)
    found = check(compiled, loss, make_inputs(device), tolerance=0.03)
    assert found[0].dtype == loss(*make_inputs(device)).dtype
    assert bool(backend.find(STEP)[0]) == (loss in TAKEN)


def test_under_autocast(device):
    loss = torch.autocast(device, torch.bfloat16)(with_bias)
    compiled, backend = compile_quickly(loss, workspace=WORKSPACE)
    check(compiled, with_bias, make_inputs(device, torch.float32), tolerance=0.03)
    assert backend.find(STEP)[0]


def test_dynamic_sizes(device):
    compiled, backend = compile_quickly(with_bias, workspace=WORKSPACE)
    for length in (50, 77, 91):
        check(compiled, with_bias, make_inputs(device, length=length), tolerance=0.03)
    assert list(map(len, backend.find(STEP))) == [1, 0, 1, 0]


def test_nothing_but_padding(device):
    *floats, labels = make_inputs(device)
    inputs = [*floats, torch.full_like(labels, -100)]
    found = run(compile_quickly(with_bias, workspace=WORKSPACE)[0], inputs)
    torch.testing.assert_close(found, run(with_bias, inputs), equal_nan=True)


def test_an_unchanged_model_through_inductor(device):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.Qwen2Config(vocab_size=4099, use_cache=False, **sizes, **heads)
    model = transformers.Qwen2ForCausalLM(config).to(device, torch.bfloat16)
    ids = torch.randint(4099, (2, 100), device=device)

    def step(function):
        loss = function(ids)
        return loss, *torch.autograd.grad(loss * 3, [model.lm_head.weight, model.model.norm.weight])

    def plain(ids):
        return model(input_ids=ids, labels=ids).loss

    torch._dynamo.reset()
    options = {"softmax_mlir.workspace": 500_000}
    compiled = torch.compile(plain, backend="softmax_mlir", options=options)
    for found, expected in zip(step(compiled), step(plain), strict=True):
        assert (found - expected).float().norm() <= 0.02 * expected.float().norm()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step(compiled)
    assert any(event.name == "softmax_mlir::_linear_step" for event in profile.events())
