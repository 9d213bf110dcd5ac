"""Writes the body of a loop over chunks as steps, in the format of `softmax_mlir::_loop`."""

import json
import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node

from ... import _native
from .carriers import find_call
from .domain import Size, dtype_of, memory_order, shape_of
from .forms import PRODUCTS, RESHAPES, Unsupported, aten, is_tensor
from .heads import count_elements, estimate, is_wide
from .phases import is_returned
from .stages import Stages, list_values
from .tokens import REDUCTIONS, SLICES, Layout, Placement, list_dims, list_results

Step = dict[str, Any]


def _name(constant: Any) -> str:
    return str(constant).removeprefix("torch.")


class Body:
    """The loop at one time. A *value* is a tensor for the chunk, and has a number."""

    def __init__(self, stages: Stages, time: int) -> None:
        self._stages, self._tokens, self._time = stages, stages.tokens, time
        self.inputs: list[Node] = []
        self.sizes: list[Size | Node] = []
        # The calls that it makes, and the results that can leave it, each with its value.
        self.calls: set[Node] = set()
        self.narrow: dict[Node, tuple[int, Layout]] = {}
        # Other products that it reads, and whose logits could be chunked with ours.
        self.partners: dict[Node, Layout] = {}
        self._steps: list[Step] = []
        self._values: dict[tuple[Node, Layout], int] = {}
        self._results: dict[tuple[Node, Placement], list[int]] = {}
        # For each value, the one whose memory it has. Those that own theirs have their bytes.
        self._owners: list[int] = []
        self._bytes: dict[int, int] = {}
        for root in stages.roots[time]:
            call = find_call(root)
            self._call(call, stages.placements[call])

    def _size(self, size: Size | Node) -> Any:
        if isinstance(size, int | sympy.Integer):
            return int(size)
        if size not in self.sizes:
            self.sizes.append(size)
        return {"size": self.sizes.index(size)}

    def _dims(self, x: Node | torch.Tensor, layout: Layout) -> list[Any]:
        return [
            [[own.factor, self._size(own.start), self._size(own.length)] for own in axes]
            or self._size(size)
            for axes, size in zip(layout, shape_of(x), strict=True)
        ]

    def _add_value(self, owner: int | None = None, size: int | None = None) -> int:
        number = len(self._owners)
        self._owners.append(number if owner is None else self._owners[owner])
        if size is not None:
            self._bytes[number] = size
        return number

    def _add_step(self, kind: str, reads: list[int], writes: list[int], **more: Any) -> None:
        self._steps.append({"kind": kind, "reads": reads, "writes": writes, **more})

    def _place_source(self, node: Node, layout: Layout) -> Placement | None:
        """For what is as wide as the logits without following from them, such as a one-hot."""
        call, stages = find_call(node), self._stages
        factors = [axis.factor for axes in layout for axis in axes]
        if len(factors) != len(self._tokens.factors) or not is_wide(node, stages.product):
            return None
        if call in stages.placements or call.op != "call_function" or is_returned(node):
            return None
        number = len(self._tokens.list_operands(call)) + (0 if call is node else node.args[1])
        try:
            placement = self._tokens.place(call, number, layout)
        except Unsupported:
            return None
        if call.target in PRODUCTS:
            self.partners[call] = layout
            return None
        return placement

    def _read(self, node: Node, layout: Layout, reader: Node) -> int:
        if (node, layout) in self._values:
            return self._values[node, layout]
        call, placement = find_call(node), None
        if self._stages.is_inside(node, layout, self._time):
            placement = self._stages.placements[call]
        elif reader.target not in PRODUCTS:
            placement = self._place_source(node, layout)
        if placement:
            value = self._call(call, placement)[0 if call is node else node.args[1]]
        else:
            if node not in self.inputs:
                self.inputs.append(node)
            value, number = self._add_value(), self.inputs.index(node)
            self._add_step("take", [], [value], input=number, dims=self._dims(node, layout))
        self._values[node, layout] = value
        return value

    def _call(self, call: Node, placement: Placement) -> list[int]:
        if (call, placement) in self._results:
            return self._results[call, placement]
        operands, results = self._tokens.list_operands(call), list_results(call)
        layouts = placement.layouts[len(operands) :]
        reads = [self._read(*each, call) for each in zip(operands, placement.layouts, strict=False)]
        is_view = call.target in RESHAPES or getattr(call.target, "is_view", False)
        sizes = [math.prod(map(estimate, x.shape)) * x.itemsize for x in results]
        writes = [self._add_value(reads[0]) if is_view else self._add_value(size=n) for n in sizes]
        made = [
            [_name(x.dtype), self._dims(x, own)] for x, own in zip(results, layouts, strict=True)
        ]
        if placement.is_partial:
            # The step that stores a share also computes it.
            how = REDUCTIONS.get(call.target)
            dims = list_dims(call) if how else []
            shape = [self._size(n) for n in shape_of(operands[0])]
            self._add_step("reduce", reads, writes, how=how or "product", along=dims, shape=shape)
            del self._bytes[writes[0]]
        elif call in self._tokens.programs:
            self._call_program(call, placement, reads, writes, made)
        else:
            target, args, kwargs = self._spell(call, placement, made[0][1])
            kind = "product" if call in self._stages.seeds else "call"
            self._add_step(kind, reads, writes, op=str(target), args=args, kwargs=kwargs, made=made)
        self.calls.add(call)
        self._results[call, placement] = writes
        if (
            self._stages.placements.get(call) == placement
            and self._stages.times[call] == self._time
        ):
            for number, node in list_values(call).items():
                if node not in self._stages.wide:
                    self.narrow[node] = writes[number], layouts[number]
        return writes

    def _spell(self, call: Node, placement: Placement, dims: Sequence[Any]) -> tuple[Any, Any, Any]:
        """The op and its arguments for a chunk."""
        numbers = iter(range(len(placement.layouts)))

        def spell(arg: Any) -> Any:
            if isinstance(arg, list | tuple):
                return list(map(spell, arg))
            if isinstance(arg, Node):
                return {"read": next(numbers)} if is_tensor(arg) else self._size(arg)
            if isinstance(arg, torch.device):
                return {"device": str(arg)}
            is_named = isinstance(arg, torch.dtype | torch.layout | torch.memory_format)
            return {"torch": _name(arg)} if is_named else arg

        target, args, shape = call.target, list(call.args), {"shape": dims}
        if target in RESHAPES:
            return aten.reshape.default, [spell(args[0]), shape], {}
        if target in SLICES and placement.layouts[0][dim := list_dims(call)[0]]:
            (whole,), (part,) = (layout[dim] for layout in placement.layouts[:2])
            ends = [
                {"place": [whole.factor, self._size(whole.start), self._size(end)]}
                for end in (part.start, sympy.expand(part.start + part.length))
            ]
            return target, [*spell(args[: len(placement.layouts) - 1]), dim, *ends], {}
        if target in (aten.expand.default, aten.full.default):
            args[target is aten.expand.default] = shape
        return target, spell(args), {name: spell(x) for name, x in call.kwargs.items()}

    def _call_program(
        self, call: Node, placement: Placement, reads: list[int], writes: list[int], made: Any
    ) -> None:
        callee = self._tokens.programs[call]["callee"]
        maps = callee["maps"][-len(writes) :]
        cut = {d: own for d, own in zip(maps[0], made[0][1], strict=True) if isinstance(own, list)}
        marked = f"module attributes {{cut.dims = array<i64: {str(list(cut))[1:-1]}>}}"
        part = json.loads(_native.cut_program(f"{marked} {{{callee['text']}}}".encode()))["ops"]
        given = [n for n, source in enumerate(callee["sources"]) if source is not None]
        args: list[dict[str, Any]] = []
        for kind, number in part["takes"]:
            if kind == "argument":
                reads.append(self._read(call.args[1][number], (), call))
            if kind in ("argument", "operand"):
                args.append({"read": given.index(number) if kind == "operand" else len(reads) - 1})
            else:
                args.append({kind: cut[number]})
        operands = self._tokens.list_operands(call)
        # Each result with an operand whose memory it can take.
        fits = [
            [result, read]
            for result, x in enumerate(list_results(call))
            for read, number in enumerate(given)
            if callee["maps"][number] == maps[result]
            and set(maps[result]) >= set(range(len(callee["domain"])))
            and dtype_of(operands[read]) == x.dtype
            and self._bytes.get(self._owners[reads[read]]) == self._bytes[writes[result]]
            and not callee["side"]
        ]
        self._add_step("program", reads, writes, text=part["text"], args=args, made=made, over=fits)

    def _plan_memory(self) -> int:
        """Lets each step free what it is the last to use. Gives the most bytes that are held."""
        last = {value: n for n, x in enumerate(self._steps) for value in x["writes"] + x["reads"]}
        ends: dict[int, int] = {}
        for value, number in last.items():
            ends[self._owners[value]] = max(number, ends.get(self._owners[value], 0))
        held = most = 0
        for number, step in enumerate(self._steps):
            step["frees"] = [value for value, end in last.items() if end == number]
            owners, chosen = [self._owners[value] for value in step["reads"]], dict[int, int]()
            for result, read in step.get("over", ()):
                is_free = ends[owners[read]] == number and owners.count(owners[read]) == 1
                if is_free and read not in chosen.values():
                    chosen.setdefault(result, read)
            step["over"] = list(chosen.items())
            held += sum(self._bytes.get(value, 0) for value in step["writes"])
            most = max(most, held - sum(self._bytes[owners[read]] for read in chosen.values()))
            held -= sum(self._bytes.get(value, 0) for value, end in ends.items() if end == number)
        return most

    def finish(self, outputs: list[Node], words: Size, workspace: int | None) -> str:
        results = []
        for number, node in enumerate(outputs):
            value, layout = self.narrow[node]
            place = next(n for n, step in enumerate(self._steps) if value in step["writes"])
            where = {"result": number, "dims": self._dims(node, layout)}
            if self._steps[place]["kind"] == "reduce":
                self._steps[place] |= where
            else:
                self._steps.insert(
                    place + 1, {"kind": "put", "reads": [value], "writes": [], **where}
                )
            shape = [self._size(size) for size in shape_of(node)]
            results.append([_name(dtype_of(node)), shape, memory_order(node)])
        return json.dumps(
            {
                "results": results,
                "factors": [self._size(size) for size in self._tokens.factors],
                "words": self._size(words),
                "bytes": self._plan_memory() / count_elements(self._stages.product),
                "workspace": workspace,
                "steps": self._steps,
            }
        )
