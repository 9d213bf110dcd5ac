"""`attn_implementation="softmax_mlir"` for the models of transformers. See docs/pytorch.md.

The model's eager attention defines the result, and so the masks are those that it gets.
"""

from ._versions import require

require("transformers", "transformers.utils.output_capturing._active_collector")

import math
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers.masking_utils import sdpa_mask
from transformers.utils.output_capturing import _active_collector

from ._attention import MAX_HEAD_SIZE
from .torch import softmax
from .torch._attention import attend_within
from .torch._varlen import find_ranges

__all__ = ["register"]

_NAME = "softmax_mlir"

# Models hand their keyword arguments down to every layer. These are meant for other parts, or have
# already gone into the mask, the query and the key. So are those that start with `output_`.
_FOR_OTHERS = frozenset(
    {
        "cache_position",
        "deterministic",
        "encoder_hidden_states",
        "image_grid_thw",
        "image_sizes",
        "interpolate_pos_encoding",
        "labels",
        "logits_to_keep",
        "max_length_k",
        "max_length_q",
        "mm_token_type_ids",
        "num_items_in_batch",
        "position_embeddings",
        "position_ids",
        "return_dict",
        "seq_idx",
        "shift_labels",
        "token_type_ids",
        "use_cache",
    }
)


def register() -> None:
    """Makes "softmax_mlir" a choice for `attn_implementation` and `set_attn_implementation`."""
    transformers.AttentionInterface.register(_NAME, _attend)
    transformers.AttentionMaskInterface.register(_NAME, _make_mask)


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _tells_causality(config_class: type) -> bool:
    """Whether a model's layers pass on `is_causal`. The others need a mask that says it."""
    model = transformers.MODEL_MAPPING.get(config_class, None)
    return getattr(model, "_supports_sdpa", False)


def _may_disagree(config: object, keys: int) -> bool:
    """These settings change the arguments of a layer, but in some models not its mask."""
    window = getattr(config, "sliding_window", None)
    return bool((window and keys > window) or getattr(config, "use_bidirectional_attention", False))


def _make_mask(
    *,
    q_length: int,
    kv_length: int,
    config: Any = None,
    allow_is_causal_skip: bool = True,
    allow_is_bidirectional_skip: bool = False,
    **options: Any,
) -> Tensor | None:
    """Eager attention's mask, or None where the arguments of `_attend` say the same."""
    may_skip = _tells_causality(type(config)) and not _may_disagree(config, kv_length)
    options |= {"q_length": q_length, "kv_length": kv_length}
    # Without a mask, the last query is at the last key. That is not so in a static cache.
    seen = sdpa_mask(
        allow_is_causal_skip=may_skip and allow_is_causal_skip and q_length in (1, kv_length),
        allow_is_bidirectional_skip=may_skip and allow_is_bidirectional_skip,
        **options,
    )
    if seen is None:
        return None
    if seen.stride(0) == 0:
        return _to_bias(seen[:1], options.get("dtype", torch.float32), finite=True).expand_as(seen)
    return _to_bias(seen, options.get("dtype", torch.float32), finite=True)


def _to_bias(seen: Tensor, dtype: torch.dtype, finite: bool = False) -> Tensor:
    hidden = torch.finfo(dtype).min if finite else -math.inf
    return torch.where(seen, seen.new_zeros((), dtype=dtype), hidden)


def _refuse_unknown(module: object, others: dict[str, Any]) -> None:
    unknown = [
        name
        for name, value in others.items()
        if value is not None and name not in _FOR_OTHERS and not name.startswith("output_")
    ]
    if unknown:
        raise NotImplementedError(
            f"{type(module).__name__} passes {', '.join(unknown)} to its attention, which "
            f'attn_implementation="{_NAME}" does not understand: use "eager" for this model'
        )


def _see_band(query: Tensor, key: Tensor, is_causal: bool, window: int | None) -> Tensor:
    """The keys less than `window` from each query, where the last query is at the last key."""
    queries, keys = query.shape[2], key.shape[2]
    seen, diagonal = query.new_ones((queries, keys), dtype=torch.bool), keys - queries
    if window:
        seen = seen.triu(diagonal - window + 1).tril(diagonal + window - 1)
    return seen.tril(diagonal) if is_causal else seen


def _get_bounds(query: Tensor, key: Tensor, *given: Tensor | None) -> list[Tensor]:
    """Tokens before the first bound, or after the last, are one more sequence."""
    bounds = []
    for x, starts in zip((query, key), given, strict=True):
        if starts is None:
            raise ValueError("cu_seq_lens_q and cu_seq_lens_k must be given together")
        starts, tokens = starts.to(x.device), x.shape[0] * x.shape[2]
        bounds.append(functional.pad(functional.pad(starts, (1, 0)), (0, 1), value=tokens))
    return bounds


def _see_sequences(query: Tensor, key: Tensor, *bounds: Tensor) -> Tensor:
    """The keys of each query's own sequence, where several are packed into the batch."""
    numbers = []
    for x, starts in zip((query, key), bounds, strict=True):
        places = torch.arange(x.shape[0] * x.shape[2], device=x.device).view(x.shape[0], 1, -1)
        numbers.append(torch.bucketize(places, starts, right=True))
    return numbers[0].unsqueeze(-1) == numbers[1].unsqueeze(-2)


def _add_up(terms: list[Tensor | None], dtype: torch.dtype) -> Tensor | None:
    """One bias for all biases and boolean masks."""
    total = None
    for term in terms:
        if term is not None:
            term = _to_bias(term, dtype) if term.dtype == torch.bool else term
            total = term if total is None else total + term
    return total


def _records_weights() -> bool:
    """Some models, such as GPT-2, keep `output_attentions` to themselves and record with hooks."""
    if torch.compiler.is_compiling() and not _active_collector.compiling:
        # In a layer that is compiled by itself, asking would break the graph.
        return False
    return any(name.endswith("attentions") for name in _active_collector.get() or ())


def _weigh_keys(
    query: Tensor,
    key: Tensor,
    bias: Tensor | None,
    scale: float,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """The matrix of probabilities, for what the fused kernels cannot do."""
    if query.dtype == torch.float16:
        # The products may be out of its range before they are scaled.
        query, key = query.float(), key.float()
    scores = query @ _repeat_heads(key, query).mT * scale
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    is_blind = None
    if bias is not None:
        # As in the kernels, a query that sees no key gives zeros.
        is_blind = bias.isneginf().all(-1, keepdim=True)
        scores = scores + bias.masked_fill(is_blind, 0)
    if sinks is None:
        weights = softmax(scores, -1)
    else:
        logits = torch.cat([scores, sinks.expand(*scores.shape[:-1], 1)], -1)
        weights = softmax(logits, -1)[..., :-1]
    return weights if is_blind is None else weights.masked_fill(is_blind, 0)


def _repeat_heads(x: Tensor, query: Tensor) -> Tensor:
    return x.unsqueeze(2).expand(-1, -1, query.shape[1] // x.shape[1], -1, -1).flatten(1, 2)


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    position_bias: Tensor | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sinks: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    output_attentions: bool | None = None,
    **others: Any,
) -> tuple[Tensor, Tensor | None]:
    """Takes `(batch, heads, length, size)`, and gives `(batch, length, heads, size)`.

    Sinks are one logit for each head, or broadcast to `(batch, heads, length, 1)`.
    """
    _refuse_unknown(module, others)
    queries, keys = query.shape[2], key.shape[2]
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    dropout = dropout if getattr(module, "training", True) else 0.0
    sinks = sinks if s_aux is None else s_aux
    if sinks is not None and sinks.dim() == 1:
        sinks = sinks.view(-1, 1, 1)
    is_fused = not (
        output_attentions
        or _records_weights()
        or max(query.shape[-1], value.shape[-1]) > MAX_HEAD_SIZE
    )

    terms, skips_future = [position_bias, attention_mask], False
    # A mask holds the order and the window, and may make exceptions from them.
    if attention_mask is None:
        if is_causal is None:
            config = getattr(module, "config", None)
            is_causal = getattr(module, "is_causal", _tells_causality(type(config)))
        hides_future = bool(is_causal and queries > 1)
        if sliding_window and max(queries, keys) > sliding_window:
            terms.append(_see_band(query, key, hides_future, sliding_window))
        elif hides_future and is_fused and queries == keys:
            skips_future = True
        elif hides_future:
            terms.append(_see_band(query, key, True, None))
    ranges: Sequence[Tensor | None] = None, None
    if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        bounds = _get_bounds(query, key, cu_seq_lens_q, cu_seq_lens_k)
        if is_fused and query.shape[0] == 1:
            ranges = find_ranges(query[0].transpose(0, 1), key[0].transpose(0, 1), bounds)
        else:
            terms.append(_see_sequences(query, key, *bounds))
    bias = _add_up(terms, query.dtype)

    weights = None
    if not is_fused:
        weights = _weigh_keys(query, key, bias, scale, softcap, sinks).to(value.dtype)
        weights = functional.dropout(weights, dropout)
        result = weights @ _repeat_heads(value, query)
    else:
        options = skips_future, scale, True, False, softcap or None, dropout
        sinks = sinks if sinks is None else sinks.squeeze(-1)
        result = attend_within((query, key, value, bias), ranges, options, sinks=sinks)
    return result.transpose(1, 2).contiguous(), weights
