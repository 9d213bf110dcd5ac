"""The family and attention as JAX functions, and `compile` for any other. See docs/jax.md."""

from .._versions import require

require("jax")

from ._attention import dot_product_attention
from ._compile import compile
from ._family import entropy, kl_div_logits, log_softmax, logsumexp, softmax, softmax_topk
from ._linear import linear_cross_entropy, linear_log_probs
from ._losses import binary_cross_entropy_with_logits, cross_entropy
from ._sampling import filtered_softmax, sample

__all__ = [
    "binary_cross_entropy_with_logits",
    "compile",
    "cross_entropy",
    "dot_product_attention",
    "entropy",
    "filtered_softmax",
    "kl_div_logits",
    "linear_cross_entropy",
    "linear_log_probs",
    "log_softmax",
    "logsumexp",
    "sample",
    "softmax",
    "softmax_topk",
]
