"""GPT-2 generates the same tokens with our attention as with PyTorch's: greedy, with the cache.

distilgpt2 takes minutes, and runs with SOFTMAX_MLIR_PRETRAINED=1.
"""

import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import softmax_mlir.transformers
import torch
import transformers
from backend_support import WithoutInductor
from support import ROOT

NAME = "distilbert/distilgpt2"
TEXTS = ["A row of logits becomes a row of probabilities, and", "The harbor at night"]

softmax_mlir.transformers.register()


def load_small():
    """Random weights, large enough that the tokens depend on what is attended to."""
    torch.manual_seed(0)
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 32, "n_positions": 32, "vocab_size": 97}
    config = transformers.GPT2Config(**sizes, initializer_range=0.5, bos_token_id=0, eos_token_id=0)
    mask = (torch.arange(5) >= torch.tensor([[0], [2]])).long()
    batch = {"input_ids": torch.randint(1, 97, (2, 5)), "attention_mask": mask}
    return transformers.GPT2LMHeadModel(config), batch, 12


def load_pretrained():
    if not os.environ.get("SOFTMAX_MLIR_PRETRAINED"):
        pytest.skip("set SOFTMAX_MLIR_PRETRAINED=1")
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = dict(tokenizer(TEXTS, padding=True, return_tensors="pt"))
    return transformers.AutoModelForCausalLM.from_pretrained(NAME), batch, 64


def generate(model, batch, count):
    lengths = {"min_new_tokens": count, "max_new_tokens": count}
    return model.generate(**batch, **lengths, do_sample=False, pad_token_id=0)[:, -count:].tolist()


@pytest.mark.parametrize("load", [load_small, load_pretrained], ids=["small", "distilgpt2"])
@pytest.mark.parametrize("way", ["interface", "compiled_sdpa", "compiled_eager"])
def test_same_tokens(load, way, device):
    model, padded, count = load()
    model = model.to(device).eval()
    batches = [{name: x.to(device) for name, x in padded.items()}]
    if way == "interface":
        # Without padding there is no mask, and the prompt is attended to with is_causal.
        batches.append({name: x[:1] for name, x in batches[0].items()})
    model.set_attn_implementation("sdpa")
    expected = [generate(model, batch, count) for batch in batches]
    assert len(set(expected[0][0])) > 3

    if way == "interface":
        model.set_attn_implementation("softmax_mlir")
        op = "softmax_mlir::scaled_dot_product_attention"
    else:
        torch.compiler.reset()
        model.set_attn_implementation(way.removeprefix("compiled_"))
        backend = WithoutInductor() if load is load_small else "softmax_mlir"
        model.forward = torch.compile(model.forward, backend=backend)
        op = "softmax_mlir::_run"
    for batch, tokens in zip(batches, expected, strict=True):
        assert generate(model, batch, count) == tokens
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            generate(model, batch, 4)
        ran = [event.name for event in profile.events()]
        # Compiled layers may share one more launch in a step, which finds their mask's dead tiles.
        shared = 4 if way != "interface" and model.config.n_layer > 1 else 0
        assert 0 <= ran.count(op) - 4 * model.config.n_layer <= shared
        assert not any("bmm" in name or name.startswith("aten::_scaled_dot") for name in ran)


def test_the_example_of_sampling():
    load_pretrained()
    command = [sys.executable, ROOT / "examples/generate.py", "--tokens=12"]
    runs = [subprocess.check_output([*command, f"--seed={n}"], text=True) for n in (0, 1)]
    (greedy, *first), (again, *second) = (each.splitlines() for each in runs)
    assert greedy == again and "The harbor at night" in greedy and len({*first, *second}) == 4
