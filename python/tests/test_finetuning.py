"""Fine-tunes distilgpt2. It takes minutes, and runs with SOFTMAX_MLIR_PRETRAINED=1."""

import os

import pytest

pytest.importorskip("torch")

import torch
from support import ROOT

pytestmark = pytest.mark.skipif(
    not os.environ.get("SOFTMAX_MLIR_PRETRAINED"), reason="set SOFTMAX_MLIR_PRETRAINED=1"
)

NAME = "distilbert/distilgpt2"
STEPS, LENGTH = 50, 128


def fine_tune(attention, device):
    """The loss of each step, on the manual's text. Each attention would draw its own dropout."""
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("softmax_mlir.transformers").register()
    text = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, attn_implementation=attention)
    optimizer, losses = torch.optim.AdamW(model.to(device).eval().parameters(), 5e-5), []
    batches = tokens[0, : STEPS * LENGTH].view(STEPS, 1, LENGTH).to(device)
    # The first comes again at the end, to show what has been learned.
    for batch in (*batches, batches[0]):
        loss = model(batch, labels=batch, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def test_the_loss_curve_is_pytorchs(device):
    ours, theirs = (fine_tune(attention, device) for attention in ("softmax_mlir", "sdpa"))
    print(f"from {ours[0]:.3f} to {ours[-1]:.3f}, at most {(ours - theirs).abs().max():.1e} apart")
    assert ours[-1] < ours[0] - 0.5
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3)
