#!/usr/bin/env python3
"""Continues a text with distilgpt2, for three requests with their own settings in one batch."""

import argparse

import torch
from softmax_mlir.torch import sample
from transformers import AutoModelForCausalLM, AutoTokenizer

REQUESTS = {"temperature": [0.0, 0.8, 1.2], "top_k": [0, 50, 0], "top_p": [1.0, 0.9, 0.8]}
# Each use of a token lowers its logit by this.
PENALTY = 0.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The harbor at night")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    arguments = parser.parse_args()
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model).requires_grad_(False)

    settings = {name: torch.tensor(values) for name, values in REQUESTS.items()}
    seeds = torch.arange(3) + 3 * arguments.seed
    text = new = torch.tensor(tokenizer.encode(arguments.prompt)).repeat(3, 1)
    bias, cache = torch.zeros(3, model.config.vocab_size), None
    for step in range(arguments.tokens):
        output = model(new, past_key_values=cache)
        cache = output.past_key_values
        new = sample(output.logits[:, -1], **settings, bias=bias, seed=seeds, offset=step)[:, None]
        bias.scatter_add_(1, new, torch.full(new.shape, -PENALTY))
        text = torch.cat([text, new], 1)
    for line in tokenizer.batch_decode(text):
        print(repr(line))


if __name__ == "__main__":
    main()
