#!/usr/bin/env python3
"""Exports PyTorch programs as linalg on tensors, for softmax-run and softmax-compile.

Writes NAME.mlir, and NAME.npz with the inputs `arr_0`, ... and PyTorch's result in f64,
`expected`. NAME_dynamic has dynamic shapes. Needs `pip install torch torch-mlir transformers`.
"""

import argparse
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import Dim
from torch_mlir import fx
from transformers import AutoModel, GPT2Config
from transformers.models.gpt2.modeling_gpt2 import GPT2Block

MODEL = "distilbert/distilgpt2"
IGNORED = -100


class Call(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.function(*inputs)


class CausalBlock(torch.nn.Module):  # type: ignore[misc]
    """A block of GPT-2, with the mask that the whole model would give it."""

    def __init__(self, block: GPT2Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        (hidden,) = inputs
        position = torch.arange(hidden.shape[1])
        future = position[None, :] > position[:, None]
        mask = torch.where(future, torch.finfo(torch.float32).min, 0.0).to(hidden.dtype)
        result = self.block(hidden, attention_mask=mask[None, None])
        return result[0] if isinstance(result, tuple) else result


@dataclass
class Program:
    name: str
    module: torch.nn.Module
    inputs: tuple[torch.Tensor, ...]
    # For each input, the dimensions that NAME_dynamic leaves open.
    dynamic: tuple[dict[int, Any], ...]


def make_block(pretrained: bool) -> GPT2Block:
    if pretrained:
        return AutoModel.from_pretrained(MODEL, attn_implementation="eager").h[0]
    config = GPT2Config(n_embd=16, n_head=2, n_positions=32, attn_implementation="eager")
    block = GPT2Block(config, layer_idx=0)
    # Large enough that attention is far from uniform, and that every bias matters.
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return block


def make_programs(pretrained: bool) -> Iterator[Program]:
    torch.manual_seed(0)
    rows, columns = Dim("rows"), Dim("columns")
    both = {0: rows, 1: columns}
    x = 4 * torch.randn(6, 50)
    x[1] += 1000
    yield Program("softmax", Call(lambda x: torch.softmax(x, -1)), (x,), (both,))
    yield Program("log_softmax", Call(lambda x: torch.log_softmax(x, -1)), (x,), (both,))

    masked = x.clone()
    masked[2], masked[3, :20] = -torch.inf, -torch.inf
    safe = Call(lambda x: torch.ops.aten._safe_softmax(x, -1))
    yield Program("safe_softmax", safe, (masked,), (both,))

    labels = torch.tensor([3, 49, IGNORED, 0, 17, IGNORED])
    loss = Call(lambda x, y: torch.nn.functional.cross_entropy(x, y, ignore_index=IGNORED))
    yield Program("cross_entropy", loss, (x, labels), (both, {0: rows}))

    block = make_block(pretrained)
    hidden = torch.randn(2, 7, block.attn.embed_dim)
    # With a dynamic length too, torch-mlir 20261001 takes that length for 1 in the layer norm.
    yield Program("gpt2_block", CausalBlock(block).eval(), (hidden,), ({0: Dim.AUTO},))


def export(program: Program, dynamic: bool) -> str:
    shapes = (program.dynamic,) if dynamic else None
    traced = torch.export.export(program.module, program.inputs, dynamic_shapes=shapes)
    module = fx.export_and_import(traced, output_type="linalg-on-tensors", func_name=program.name)
    return str(module.operation.get_asm())


def evaluate(program: Program) -> torch.Tensor:
    inputs = [x.double() if x.is_floating_point() else x for x in program.inputs]
    with torch.no_grad():
        return copy.deepcopy(program.module).double()(*inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pretrained", action="store_true", help=f"use the weights of {MODEL}")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for program in make_programs(args.pretrained):
        inputs, expected = [x.numpy() for x in program.inputs], evaluate(program).numpy()
        for name, dynamic in ((program.name, False), (f"{program.name}_dynamic", True)):
            (args.folder / f"{name}.mlir").write_text(export(program, dynamic))
            np.savez(args.folder / f"{name}.npz", *inputs, expected=expected)
            print(name)


if __name__ == "__main__":
    main()
