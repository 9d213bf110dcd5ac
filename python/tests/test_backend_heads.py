"""The backend finds an output layer in any loss, and computes its logits in chunks."""

import pytest

pytest.importorskip("torch")

import torch
from backend_support import check, compile_quickly, run
from head_support import Watch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

B, T, D, V = 4, 50, 16, 1000
WORKSPACE = 100_000
LOOP = torch.ops.softmax_mlir._loop.default


def make_inputs(device, dtype=torch.float32, batch=B, length=T):
    torch.manual_seed(0)
    x, w = torch.randn(batch, length, D), torch.randn(V, D) / 2
    return [x.to(device, dtype), w.to(device, dtype), torch.randint(V, (batch, length)).to(device)]


def wide(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


def pick(logs, y):
    return logs.gather(-1, y[..., None])[..., 0]


def cross_entropy(x, w, y):
    return functional.cross_entropy(wide(x @ w.T).flatten(0, 1), y.where(y % 5 > 0, -100).flatten())


def with_options(x, w, y):
    logits = 5 * (wide(functional.linear(x, w, w[:, 0])) / 5).tanh()
    loss = functional.cross_entropy(logits.view(-1, V), y.view(-1), label_smoothing=0.1)
    return loss + 0.01 * logits.logsumexp(-1).square().mean()


def shifted(x, w, y):
    logits = wide(x @ w.T)[:, :-1].contiguous()
    return functional.cross_entropy(logits.view(-1, V), y[:, 1:].reshape(-1))


def shifted_and_whole(x, w, y):
    logits = wide(x @ w.T)
    return (
        logits.logsumexp(-1).square().mean()
        - pick(logits[:, 1:-2].log_softmax(-1), y[:, 3:]).mean()
    )


def halves(x, w, y):
    logs = (2 * functional.linear(x, w).tanh()).log_softmax(-1)
    return (pick(logs[:2], y[:2]) - pick(logs[2:, ...], y[2:])).mean()


def divergence(x, w, y):
    student, teacher = wide(x @ w.T), wide(x.detach().cos() @ w.detach().T)
    return functional.kl_div(student.log_softmax(-1), teacher.softmax(-1), reduction="batchmean")


def policy(x, w, y):
    logs = (wide(x @ w.T) / 0.7).log_softmax(-1)
    advantage = y[:, :1] / V - 0.5
    return -(pick(logs, y) * advantage).mean() + 0.01 * (logs.exp() * logs).sum(-1).mean()


def clipped(x, w, y):
    ratio = (pick(wide(x @ w.T).log_softmax(-1), y) / 8 + 1).exp()
    return -torch.minimum(ratio * (y - 500), ratio.clamp(0.8, 1.2) * (y - 500)).mean()


def preferences(x, w, y):
    chosen, rejected = pick(wide(x @ w.T)[:, :-1].log_softmax(-1), y[:, 1:]).sum(1).chunk(2)
    return -functional.logsigmoid(0.1 * (chosen - rejected)).mean()


def distillation(x, w, y):
    student, teacher = wide(x @ w.T), wide(x.detach().cos() @ w.detach().flip(0).T)
    student, teacher = student.log_softmax(-1), teacher.log_softmax(-1)
    return (teacher.exp() * (teacher - student)).sum(-1).mean()


def contrastive(x, w, y):
    logits = wide(x.flatten(0, 1) @ w.T) * wide(w[0, 0]).exp()
    return functional.cross_entropy(logits, torch.arange(len(logits), device=x.device))


def symmetric(x, w, y):
    x = x.flatten(0, 1).repeat(2, 1)
    logits, places = (
        wide(x @ w[: len(x)].T) * wide(w[0, 0]).exp(),
        torch.arange(len(x), device=x.device),
    )
    return functional.cross_entropy(logits, places) + functional.cross_entropy(logits.T, places)


def per_token(x, w, y):
    return functional.cross_entropy(wide(x @ w.T).transpose(1, 2), y, reduction="none")


def by_einsum(x, w, y):
    return -pick(wide(torch.einsum("btd,vd->btv", x, w)).log_softmax(-1), y).sum()


def tokens_last(x, w, y):
    return -wide(w @ x.flatten(0, 1).T).log_softmax(0).gather(0, y.view(1, -1)).mean()


def with_metrics(x, w, y):
    logits = wide(x @ w.T)
    seen = logits.detach()
    metric = (seen.argmax(-1) == y).sum() + seen.amax() + seen.mean((1, 2)).square().sum()
    return functional.cross_entropy(logits.flatten(0, 1), y.flatten()) + metric


def checkpointed(*inputs):
    return checkpoint(cross_entropy, *inputs, use_reentrant=False)


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, grad):
        return grad.clamp(-0.25, 0.25)


def not_linear(x, w, y):
    return Clip.apply(per_token(x, w, y)).sum()


# Each with the number of its products, in units of the forward pass's.
LOSSES = {
    cross_entropy: 3,
    with_options: 3,
    shifted: 3 * 49 / 50,
    shifted_and_whole: 3,
    halves: 3,
    divergence: 4,
    policy: 3,
    clipped: 3,
    preferences: 4 * 49 / 50,
    distillation: 4,
    contrastive: 3,
    symmetric: 6 * 400 * 400 / (B * T * V),
    per_token: 4,
    by_einsum: 3,
    tokens_last: 3,
    with_metrics: 3,
    checkpointed: 3,
    not_linear: 4,
}


@pytest.mark.parametrize("loss", LOSSES)
def test_work_and_memory(device, loss):
    compiled, _ = compile_quickly(loss, workspace=WORKSPACE)
    inputs = make_inputs(device)
    check(compiled, loss, inputs)
    with Watch() as watch:
        run(compiled, inputs)
    assert watch.multiplications == round(LOSSES[loss] * B * T * D * V)
    if device == "cuda" and loss is tokens_last:
        pytest.skip("the 1 MB where a column kernel's blocks meet hides the size of a chunk")
    assert watch.largest <= 1.1 * WORKSPACE


@pytest.mark.parametrize("loss", [policy, preferences, with_options])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_types(device, loss, dtype):
    compiled, backend = compile_quickly(loss, workspace=WORKSPACE)
    inputs = make_inputs(device, dtype)
    found = check(compiled, loss, inputs, tolerance=4 * torch.finfo(dtype).eps)
    assert backend.find(LOOP)[0]
    torch.testing.assert_close(run(compiled, inputs), found, rtol=0, atol=0)


@pytest.mark.parametrize(
    "loss", [cross_entropy, shifted, shifted_and_whole, contrastive, distillation]
)
def test_dynamic_sizes(device, loss):
    compiled, backend = compile_quickly(loss, workspace=WORKSPACE, dynamic=True)
    for batch, length in ((4, 50), (3, 77), (30, 6)):
        check(compiled, loss, make_inputs(device, batch=batch, length=length))
    assert list(map(len, backend.find(LOOP))) == [1, 0]


def test_without_gradients(device):
    compiled, backend = compile_quickly(policy, workspace=WORKSPACE)
    check(compiled, policy, make_inputs(device), grad=False)
    assert backend.find(LOOP)[0]


def test_a_frozen_weight_costs_no_gradient(device):
    x, w, y = make_inputs(device)
    compiled, _ = compile_quickly(policy, workspace=WORKSPACE)
    compiled(x.requires_grad_(), w, y).backward()
    with Watch() as watch:
        compiled(x, w, y).backward()
    assert watch.multiplications == 2 * B * T * D * V


def test_nothing_overflows(device):
    def naive(x, w, y):
        e = (x @ w.T).exp()
        return -pick(e / e.sum(-1, keepdim=True), y).log().mean()

    x, w, y = make_inputs(device)
    compiled, backend = compile_quickly(naive, workspace=WORKSPACE)
    stable = lambda x, w, y: -pick((x @ w.T).log_softmax(-1), y).mean()  # noqa: E731
    check(compiled, stable, [(8 * x).round(), (16 * w).round(), y])
    assert backend.find(LOOP)[0]


def returned(x, w, y):
    logits = x @ w.T
    return functional.cross_entropy(logits.flatten(0, 1), y.flatten()), logits


def mixed(x, w, y):
    logits = x @ w.T
    return (logits[:, 1:] - logits[:, :-1]).logsumexp(-1).sum() + logits.cumsum(1).sin().mean()


@pytest.mark.parametrize(
    "loss, workspace", [(returned, WORKSPACE), (mixed, WORKSPACE), (policy, None)]
)
def test_logits_that_stay_whole(device, loss, workspace):
    compiled, backend = compile_quickly(loss, workspace=workspace)
    check(compiled, loss, make_inputs(device))
    assert not any(backend.find(LOOP))


def test_an_input_that_changes_afterwards(device):
    def loss(x, w, y):
        result = per_token(x, w, y + 0)
        y.zero_()
        return result

    x, w, y = make_inputs(device)
    compiled, _ = compile_quickly(loss, workspace=WORKSPACE)
    found = run(compiled, [x, w, y.clone()])
    torch.testing.assert_close(found, run(per_token, [x, w, y]), rtol=1e-4, atol=1e-4)


def test_a_label_out_of_range():
    x, w, y = make_inputs("cpu")
    y[-1, -1] = V
    with pytest.raises(IndexError, match="out of range"):
        compile_quickly(per_token, workspace=WORKSPACE)[0](x, w, y)


def test_a_bad_option():
    compiled = torch.compile(policy, backend="softmax_mlir", options={"softmax_mlir.workspace": 0})
    with pytest.raises(Exception, match=r"softmax_mlir\.workspace must be positive"):
        compiled(*make_inputs("cpu"))


def test_an_unchanged_model_through_inductor(device):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.Qwen2Config(
        vocab_size=4099, use_cache=False, tie_word_embeddings=True, **sizes, **heads
    )
    model = transformers.Qwen2ForCausalLM(config).to(device)
    ids = torch.randint(4099, (2, 100), device=device)

    def step(function):
        loss = function(ids)
        return loss, torch.autograd.grad(loss * 3, list(model.parameters()))

    def plain(ids):
        return model(input_ids=ids, labels=ids).loss

    torch._dynamo.reset()
    options = {"softmax_mlir.workspace": 500_000}
    compiled = torch.compile(plain, backend="softmax_mlir", options=options)
    torch.testing.assert_close(step(compiled), step(plain), rtol=1e-4, atol=1e-5)
    with Watch() as watch:
        step(compiled)
    assert watch.largest < 200 * 4099 * 4 / 4
