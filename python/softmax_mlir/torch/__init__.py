"""Softmax and its family as PyTorch ops, with PyTorch's signatures. See docs/pytorch.md."""

from . import _hooks  # noqa: F401 (refuses a PyTorch that the rest would fail on)

# isort: split
from . import _backend  # noqa: F401 (registers the backend of torch.compile)
from ._attention import scaled_dot_product_attention
from ._linear import linear_cross_entropy, linear_log_probs
from ._losses import binary_cross_entropy_with_logits, cross_entropy
from ._reductions import entropy, kl_div_logits, logsumexp
from ._sampling import filtered_softmax, sample
from ._sharded import sharded_cross_entropy
from ._softmax import log_softmax, softmax, softmax_topk
from ._varlen import varlen_attn

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "entropy",
    "filtered_softmax",
    "kl_div_logits",
    "linear_cross_entropy",
    "linear_log_probs",
    "log_softmax",
    "logsumexp",
    "sample",
    "scaled_dot_product_attention",
    "sharded_cross_entropy",
    "softmax",
    "softmax_topk",
    "varlen_attn",
]
