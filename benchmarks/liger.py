"""Liger's cross-entropy as a peer, on the terms that suit it best.

It is the Triton kernel alone, in a CUDA graph like the others, with the arguments that its wrapper
gives it. That leaves out the wrapper's checks of the labels, which wait for the GPU, its sum over
rows, and its backward pass. It writes the gradient over the logits; the others write elsewhere.
"""

from collections.abc import Callable
from unittest import mock

import torch

Runner = Callable[[torch.Tensor, torch.Tensor], list[torch.Tensor]]


def cross_entropy(example: torch.Tensor, labels: torch.Tensor, with_gradient: bool) -> Runner:
    """Gives each row's share of the mean loss, and on request the logits turned to the gradient."""
    from liger_kernel.ops import cross_entropy as module

    # The wrapper picks the block size and the number of warps, so it is asked for its launch.
    with mock.patch.object(module, "liger_cross_entropy_kernel") as recorder:
        module.cross_entropy_forward(
            example.detach().requires_grad_(with_gradient),
            labels,
            weight=None,
            ignore_index=-100,
            lse_square_scale=0.0,
            label_smoothing=0.0,
            reduction="mean",
            softcap=None,
            return_z_loss=False,
        )
    (grid,) = recorder.__getitem__.call_args.args
    arguments = recorder.__getitem__.return_value.call_args.kwargs

    def run(x: torch.Tensor, y: torch.Tensor) -> list[torch.Tensor]:
        module.liger_cross_entropy_kernel[grid](**{**arguments, "X_ptr": x, "Y_ptr": y})
        return [arguments["loss_ptr"], x] if with_gradient else [arguments["loss_ptr"]]

    return run
