"""What is left to do for a call, once one with the same shapes, strides and options was made."""

from collections.abc import Hashable, Sequence
from typing import Any

from torch import Tensor

from ._layout import View
from ._program import Binding


def make_key(args: Sequence[Any]) -> Hashable:
    """All that a plan depends on. Devices are checked by the launch."""
    key: list[Hashable] = []
    for each in args:
        if isinstance(each, Tensor):
            key += each.shape, each.stride(), each.dtype
        else:
            key.append(tuple(each) if isinstance(each, list) else each)
    return tuple(key)


class Plan:
    """Made from one call, in which no two arguments are one object. It keeps no tensor."""

    def __init__(self, args: Sequence[Any], results: Sequence[Tensor], binding: Binding) -> None:
        self._launch = binding.function._launch
        self._results = [(tuple(each.shape), each.stride(), each.dtype) for each in results]
        self._inputs = self._locate(binding.inputs, args)
        self._outputs = self._locate(binding.outputs, results)
        self._writes_directly = self._outputs == [(n, None) for n in range(len(results))]

    @staticmethod
    def _locate(
        operands: Sequence[tuple[Tensor, View]], among: Sequence[Any]
    ) -> list[tuple[int, View | None]]:
        """Each operand's place, and its view if that is not the tensor's own."""
        places = {id(each): n for n, each in enumerate(among)}
        return [(places[id(t)], None if view == View.of(t) else view) for t, view in operands]

    def run(self, args: Sequence[Any]) -> Any:
        empty = args[0].new_empty_strided
        # PyTorch parses a size faster when it is named.
        results = [
            empty(size=sizes, stride=strides, dtype=dtype)
            for sizes, strides, dtype in self._results
        ]
        self._launch(
            *[args[n].as_strided(v.sizes, v.strides) if v else args[n] for n, v in self._inputs],
            out=results
            if self._writes_directly
            else [
                results[n].as_strided(v.sizes, v.strides) if v else results[n]
                for n, v in self._outputs
            ],
        )
        return results[0] if len(results) == 1 else tuple(results)
