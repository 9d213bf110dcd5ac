#!/usr/bin/env python3
"""Saves what GPT-2 takes a softmax of, for a paragraph of text, in f32, f16 and bf16.

Writes logits_TYPE.npy and scores_TYPE.npy, for the functions of the same names in gpt2.mlir.
Needs `pip install torch transformers`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PARAGRAPH = (
    "The harbour was still dark when the first boats came in. Gulls followed them past the "
    "lighthouse, and a woman in a yellow coat counted the crates as they were lifted ashore. "
    "By noon the market had sold everything."
)


def capture(text: str) -> dict[str, torch.Tensor]:
    """The logits, tokens x 50257, and the masked attention scores, layers x heads x tokens^2."""
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    projections: list[torch.Tensor] = []
    for block in model.transformer.h:
        block.attn.c_attn.register_forward_hook(lambda _, __, out: projections.append(out[0]))
    with torch.no_grad():
        logits = model(tokens).logits[0]

    length, heads = len(logits), model.config.n_head
    split = torch.stack(projections).view(len(projections), length, 3, heads, -1)
    queries, keys, _ = split.permute(2, 0, 3, 1, 4)
    scores = queries @ keys.transpose(-1, -2) / queries.shape[-1] ** 0.5
    future = torch.ones(length, length, dtype=torch.bool).triu(1)
    return {"logits": logits, "scores": scores.masked_fill(future, -torch.inf)}


def save(name: str, values: torch.Tensor, folder: Path) -> None:
    np.save(folder / f"{name}_f32.npy", values.float().numpy())
    np.save(folder / f"{name}_f16.npy", values.half().numpy())
    # NumPy has no bf16, so it is stored as two opaque bytes.
    np.save(folder / f"{name}_bf16.npy", values.bfloat16().view(torch.int16).numpy().view("V2"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", default=PARAGRAPH)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, values in capture(args.text).items():
        save(name, values, args.folder)
        print(f"{name}: {'x'.join(map(str, values.shape))}")


if __name__ == "__main__":
    main()
