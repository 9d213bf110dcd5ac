"""What is left to do for a call, once one with the same shapes, strides and options was made."""

from array import array
from collections.abc import Hashable, Sequence
from typing import Any

from torch import Tensor

from ._dispatch import SCALARS
from ._layout import View
from ._program import Binding


def make_key(args: Sequence[Any]) -> Hashable:
    """All that a plan depends on. Devices are checked by the launch."""
    key: list[Hashable] = []
    for each in args:
        if type(each) in SCALARS:
            key.append(each)
        elif isinstance(each, Tensor):
            key += each.shape, each.stride(), each.dtype
        else:
            key.append(tuple(each) if isinstance(each, list) else each)
    return tuple(key)


class Plan:
    """Made from one call, in which no two arguments are one object. It keeps no tensor."""

    def __init__(
        self, args: Sequence[Any], results: Sequence[Tensor | None], binding: Binding
    ) -> None:
        self._launch = binding.function._launch_views
        self._results = [
            None if each is None else (tuple(each.shape), each.stride(), each.dtype)
            for each in results
        ]
        self._inputs = self._locate(binding.inputs, args)
        self._outputs = self._locate(binding.outputs, results)
        self._views = tuple(
            None if view == View.of(tensor) else array("q", view.sizes + view.strides).tobytes()
            for tensor, view in (*binding.inputs, *binding.outputs)
        )

    @staticmethod
    def _locate(operands: Sequence[tuple[Tensor, View]], among: Sequence[Any]) -> list[int]:
        places = {id(each): n for n, each in enumerate(among)}
        return [places[id(tensor)] for tensor, _ in operands]

    def run(self, args: Sequence[Any]) -> Any:
        empty = args[0].new_empty_strided
        # PyTorch parses a size faster when it is named.
        results = [
            each and empty(size=each[0], stride=each[1], dtype=each[2]) for each in self._results
        ]
        inputs = tuple([args[n] for n in self._inputs])
        self._launch(inputs, [results[n] for n in self._outputs], self._views)
        return results[0] if len(results) == 1 else tuple(results)
