"""Runs the programs of an output layer, a bounded chunk of tokens at a time, around XLA's products.

`softmax_mlir._linear` describes a token's state.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .. import _linear
from ._arguments import widen
from ._call import ELEMENTS, Array, call_function

Arrays = Mapping[str, Array]
# From a chunk's operands and its state, the gradient for that state.
Slopes = Callable[[Arrays, Array], Array]


def _multiply(a: Array, b: Array) -> Array:
    wide = jnp.promote_types(a.dtype, "float32")
    return jnp.dot(a, b, precision="highest", preferred_element_type=wide)


def _run(write: Callable[..., str], inputs: Arrays, results: Sequence[Array], *args: Any) -> Any:
    types = {name: ELEMENTS[each.dtype.name] for name, each in inputs.items()}
    return call_function(write(types, *args), list(inputs.values()), results)


def _select(arrays: Arrays) -> dict[str, Array]:
    return {name: each for name, each in arrays.items() if name in _linear.OPERANDS}


def _add_logits(arrays: Arrays) -> dict[str, Array]:
    others = _select(arrays)
    return {"logits": _multiply(others.pop("input"), others.pop("weight").T), **others}


@dataclasses.dataclass(frozen=True)
class Head:
    """Its methods take arrays by the names of the programs' operands."""

    options: _linear.Options
    ignore_index: int
    workspace: int

    def list_state(self, arrays: Arrays) -> list[str]:
        return _linear.list_state("labels" in arrays, self.options)

    def write_out_state(self, arrays: Arrays) -> Array:
        """From all logits, with a row for each token."""
        x, (cap, temperature, *_) = arrays["input"], self.options
        if "labels" in arrays:
            x = jnp.where((arrays["labels"] == self.ignore_index)[:, None], 0, x)
        score = _multiply(x, arrays["weight"].T)
        score += arrays["bias"].astype(score.dtype) if "bias" in arrays else 0
        score = cap * jnp.tanh(score / cap) if cap else score
        pivot = jax.lax.stop_gradient(score).max(1, initial=jnp.finfo(score.dtype).min)
        distance = score - pivot[:, None]
        e = jnp.exp(distance / temperature)
        state = [pivot, e.sum(1)]
        if "labels" in arrays:
            is_label = arrays["labels"][:, None] == jnp.arange(score.shape[1])
            state.append(jnp.where(is_label, score, 0).sum(1))
        if self.options.has_moment:
            state.append((e * jnp.where(e == 0, 0, distance)).sum(1))
        if self.options.has_shares:
            share = jnp.ones_like(score) * arrays.get("class_weight", 1)
            if "probabilities" in arrays:
                share *= arrays["probabilities"] * arrays["kept"] + arrays["even"]
            is_hidden = (share == 0) & jnp.isinf(distance)
            state += [(share * jnp.where(is_hidden, 0, distance)).sum(1), share.sum(1)]
        return jnp.stack(state, 1).astype(score.dtype)

    def _mark_ignored(self, arrays: Arrays) -> dict[str, Array]:
        """This also checks the labels."""
        count = len(arrays["input"])
        if "labels" not in arrays:
            return {**arrays, "ignored": jnp.zeros(count, bool)}
        labels, words = arrays["labels"], len(arrays["weight"])
        text = _linear.write_label_check(ELEMENTS[labels.dtype.name], self.ignore_index, words)
        (ignored,) = call_function(text, [labels], [jax.ShapeDtypeStruct((count,), bool)])
        return {**arrays, "ignored": ignored}

    def _scan(self, step: Callable[..., Any], start: Any, arrays: Arrays) -> Any:
        """Ignored tokens fill the last chunk. Of `step`'s two results, the second is per token."""
        count, each = len(arrays["input"]), 2 * widen(arrays["input"]).itemsize
        most = max(self.workspace // (max(len(arrays["weight"]), 1) * each), 1)
        chunks = max(-(-count // most), 1)
        size = -(-count // chunks)

        def cut(name: str, x: Array) -> Array:
            widths = [(0, chunks * size - count)] + [(0, 0)] * (x.ndim - 1)
            return jnp.pad(x, widths, constant_values=name == "ignored").reshape(
                chunks, size, *x.shape[1:]
            )

        parts = {n: cut(n, x) for n, x in arrays.items() if _linear.TOKEN in _linear.get_dims(n)}
        last, found = jax.lax.scan(lambda old, own: step(old, {**arrays, **own}), start, parts)
        return last, jax.tree.map(lambda x: x.reshape(chunks * size, *x.shape[2:])[:count], found)

    def _run_state(self, arrays: Arrays, operands: Arrays) -> Array:
        part = jax.ShapeDtypeStruct(arrays["input"].shape[:1], widen(arrays["input"]).dtype)
        parts = [part] * len(self.list_state(arrays))
        return jnp.stack(_run(_linear.write_state, operands, parts, self.options), 1)

    def find_state(self, arrays: Arrays) -> Array:
        def fuse(own: Arrays) -> Array:
            return self._run_state(own, _select(own))

        def chunk(own: Arrays) -> Array:
            return self._scan(lambda _, x: (None, self._run_state(x, _add_logits(x))), None, own)[1]

        cuda = fuse if arrays["input"].itemsize == 2 else chunk
        return jax.lax.platform_dependent(self._mark_ignored(arrays), cuda=cuda, default=chunk)

    def find_gradients(self, arrays: Arrays, wanted: Sequence[str], find: Slopes) -> Any:
        """The state, and the wanted gradients in the type that it has."""
        # In float16, small gradients of logits would underflow.
        wide = widen(arrays["input"]).dtype
        narrow = wide if arrays["input"].dtype == "float16" else arrays["input"].dtype

        def step(sums: Arrays, own: Arrays) -> Any:
            operands = _add_logits(own)
            state = self._run_state(own, operands)
            slopes = zip(self.list_state(own), find(own, state).T, strict=True)
            operands |= {f"{n}_slope": x for n, x in slopes if f"{n}_slope" in _linear.SLOPES}
            (gradient,) = _run(
                _linear.write_gradient,
                operands | {"pivot": state[:, 0]},
                [jax.ShapeDtypeStruct(operands["logits"].shape, narrow)],
                self.options,
                ELEMENTS[narrow.name],
            )
            x = jnp.where(own["ignored"][:, None], 0, own["input"]).astype(narrow)
            terms = {"weight": _multiply(gradient.T, x), "bias": gradient.sum(0, wide)}
            found = {"state": state}
            if "input" in wanted:
                found["input"] = _multiply(gradient, own["weight"].astype(narrow))
            return {name: total + terms[name] for name, total in sums.items()}, found

        start = {name: jnp.zeros(arrays[name].shape, wide) for name in wanted if name != "input"}
        sums, found = self._scan(step, start, self._mark_ignored(arrays))
        return found["state"], [(sums | found)[name] for name in wanted]
