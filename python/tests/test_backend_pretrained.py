"""distilgpt2 through the backend. It takes minutes, and runs with SOFTMAX_MLIR_PRETRAINED=1."""

import copy
import os

import pytest

pytest.importorskip("torch")

import torch
from backend_support import count_launches

pytestmark = pytest.mark.skipif(
    not os.environ.get("SOFTMAX_MLIR_PRETRAINED"), reason="set SOFTMAX_MLIR_PRETRAINED=1"
)

NAME = "distilbert/distilgpt2"
TEXTS = ["A row of logits becomes a row of probabilities, whatever its size.", "Short rows too."]


def loss_in_f64(logits, labels, **options):
    """The model's own loss would round the logits to f32."""
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())


def step(model, batch):
    model.zero_grad()
    result = model(**batch)
    result.loss.backward()
    gradients = torch.cat([each.grad.flatten() for each in model.parameters()])
    return {"logits": result.logits.detach(), "loss": result.loss.detach(), "gradients": gradients}


# With sdpa the attention is PyTorch's own kernel, and the loss is all that there is to take.
@pytest.mark.parametrize(("attention", "programs"), [("eager", 14), ("sdpa", 2)])
def test_distilgpt2(attention, programs, device):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    batch = dict(tokenizer(TEXTS, padding=True, return_tensors="pt").to(device))
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        NAME, attn_implementation=attention, use_cache=False
    )
    model = model.to(device).eval()

    wide = copy.deepcopy(model).double()
    wide.loss_function = loss_in_f64
    exact, eager = step(wide, batch), step(model, batch)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="softmax_mlir")
    found = step(compiled, batch)
    assert count_launches(lambda: step(compiled, batch))[1] == programs
    for name, value in exact.items():
        ours, theirs = (((x[name] - value).norm() / value.norm()).item() for x in (found, eager))
        print(f"{attention} {name}: off from f64 by {ours:.1e}, and eager by {theirs:.1e}")
        assert ours <= max(4 * theirs, 1e-6)
