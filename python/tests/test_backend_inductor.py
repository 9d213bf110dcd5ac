"""The backend as users get it, with Inductor. Each graph costs a C++ or Triton compile."""

import copy
import importlib.metadata
import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")

import torch
import torch.nn.functional as F
from backend_support import check, count_launches, logits, run
from torch import nn


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


class TinyGPT(nn.Module):
    def __init__(self, vocabulary=53, width=16):
        super().__init__()
        self.embed, self.norm = nn.Embedding(vocabulary, width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, tokens):
        x = self.embed(tokens)
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.mT / q.shape[-1] ** 0.5
        causal = torch.ones(scores.shape[-2:], dtype=torch.bool, device=x.device).tril()
        p = torch.where(causal, scores, torch.finfo(scores.dtype).min).softmax(-1)
        x = x + F.gelu(self.out((p @ v).transpose(1, 2).flatten(2)))
        y = x @ self.embed.weight.T
        return y, F.cross_entropy(y[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())


def step(model, tokens):
    model.zero_grad()
    y, loss = model(tokens)
    loss.backward()
    return [y, loss, *(each.grad for each in model.parameters())]


def test_a_language_model(device):
    torch.manual_seed(0)
    model, tokens = TinyGPT().to(device), torch.randint(53, (2, 7), device=device)
    compiled = torch.compile(copy.deepcopy(model), backend="softmax_mlir", fullgraph=True)
    step(compiled, tokens)
    found, launches = count_launches(lambda: step(compiled, tokens))
    torch.testing.assert_close(found, step(model, tokens), rtol=1e-4, atol=1e-5)
    # The attention and the loss, forward and backward.
    assert launches == 4


def naive_loss(x, labels):
    x.div_(2)
    e = x.mT.exp()
    p = e / e.sum(1, keepdim=True)
    return p, -p.gather(1, labels).log().mean()


def stable_loss(x, labels):
    x = x.mT / 2
    return x.softmax(1), F.cross_entropy(x, labels.squeeze(1))


def test_dynamic_shapes_strides_and_mutation(device):
    compiled = torch.compile(naive_loss, backend="softmax_mlir", dynamic=True, fullgraph=True)
    for stance, shape in [("default", (2, 3, 5)), ("fail_on_recompile", (4, 7, 33))]:
        labels = torch.ones(shape[0], 1, shape[1], dtype=torch.long, device=device)
        with torch.compiler.set_stance(stance):
            inputs = [logits(*shape, device=device), labels]
            p, *_ = check(lambda x, labels: compiled(x.clone(), labels), stable_loss, inputs)
        assert p.mT.is_contiguous()


def naive(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def test_cuda_graphs(device):
    compiled = torch.compile(naive, backend="softmax_mlir", mode="reduce-overhead")
    for seed in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        inputs = [logits(4, 9, device=device, seed=seed)]
        _, launches = count_launches(lambda x=inputs: check(compiled, lambda x: x.softmax(-1), x))
    # A replay does not come through Python.
    assert launches == (0 if device == "cuda" else 2)


def test_options_reach_inductor():
    seen = []
    options = {"joint_custom_pre_pass": seen.append}
    y = torch.compile(naive, backend="softmax_mlir", options=options)(logits(4, 9))
    torch.testing.assert_close(y, logits(4, 9).softmax(-1))
    assert len(seen) == 1
    with pytest.raises(Exception, match="Unexpected optimization option no_such"):
        torch.compile(naive, backend="softmax_mlir", options={"no_such": 1})(logits(4, 9))


SCRIPT = """
import torch
from torch._dynamo.utils import counters
{imports}

def naive(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)

x = torch.tensor([[1000.0, 1001.0, 1002.0]] * 2, requires_grad=True)
found, exact = torch.compile(naive, backend="softmax_mlir")(x), x.softmax(-1)
torch.testing.assert_close(found, exact)
torch.testing.assert_close(*(torch.autograd.grad(y, x, x - 1000) for y in (found, exact)))
print(counters["aot_autograd"]["autograd_cache_hit"])
"""


def test_another_process_finds_the_cached_graph(tmp_path):
    # An installed package needs no import.
    installed = importlib.metadata.entry_points(group="torch_dynamo_backends", name="softmax_mlir")
    script = SCRIPT.format(imports="" if installed else "import softmax_mlir.torch")
    environment = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    hits = [
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
        for _ in range(2)
    ]
    assert hits == ["0", "1"]


def test_the_cache_is_not_shared_with_plain_inductor():
    def result_of(backend):
        torch.compiler.reset()
        return run(torch.compile(naive, backend=backend), [logits(4, 9)], grad=False)[0]

    assert result_of("softmax_mlir").isfinite().all()
    assert result_of("inductor").isnan().all()
    assert result_of("softmax_mlir").isfinite().all()
