"""Grows a region around each sum of exponentials.

A sum fixes a domain. Every node downstream that fits that domain gets a *home* in it: a
placement and an expression. Expressions reach upstream by computing their operands again, so
a gradient starts from the logits and nothing fragile passes from one kernel to another. The
graph is not changed here, and which homes become results is decided later.
"""

from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from .cancel import cancel
from .domain import Domain, Placement, dtype_of, flatten, memory_order, shape_of
from .forms import ALONG_ROW, Argument, Extent, Form, Operand, Position, Unsupported, is_cpu_scalar
from .magnitudes import Magnitudes
from .scalars import EXP, MUL, Builder, Expr, Load

# Past these, a value is stored, since a longer kernel would run out of registers.
_MAX_REDUCTIONS, _MAX_LOADS = 8, 10
# The same for what comes before a sum, which Inductor can compute as well.
_MAX_PROLOGUE_REDUCTIONS, _MAX_PROLOGUE_LOADS = 2, 6
# These bound the recursion over nodes and over expressions.
_MAX_DEPTH, _MAX_HEIGHT = 48, 200


class Home(NamedTuple):
    region: "Region"
    placement: Placement
    value: Expr


def scalar_dtype(value: Any) -> torch.dtype:
    if isinstance(value, bool | torch.SymBool):
        return torch.bool
    return torch.int64 if isinstance(value, int | torch.SymInt) else torch.float64


class Region:
    """Lowers nodes to expressions over one domain."""

    def __init__(self, domain: Domain, regions: "Regions") -> None:
        self.domain, self.b = domain, Builder(domain)
        self._regions, self._magnitudes = regions, regions.magnitudes
        self._values: dict[tuple[Node, Placement, bool], Expr] = {}
        self._ratios: set[Expr] = set()
        # What the sums read, which costs nothing to read again.
        self.scores: set[Load] = set()
        # Results of the forward pass that gradients read in place of computing them again.
        self.reused: set[Load] = set()

    def compute(self, node: Node, placement: Placement, reuses: bool, depth: int) -> Expr | None:
        """The node's own op, on operands that are read."""
        chosen = self._choose_form(node, placement)
        if not chosen or depth > _MAX_DEPTH:
            return None
        form, places = chosen
        cancels = self._magnitudes.cancels(node)
        if node in self._magnitudes.gradients:
            reuses = not cancels
        # A stored probability may have underflowed.
        reuses = reuses and not form.is_log and not self._magnitudes.divides_by_exp(form)
        args = [
            self._read(arg.node, place, reuses, depth + 1)
            if isinstance(arg, Operand)
            else self._read_number(arg, placement)
            for arg, place in zip(form.args, places, strict=True)
        ]
        if (floor := self._magnitudes.find_floor(node)) is not None:
            # As a multiple of one more exponential, it can share the others' maximum.
            one = self.b.apply(EXP, self.b.constant(0))
            args[floor] = self.b.apply(MUL, self.b.convert(args[floor], self.b.float), one)
        try:
            value = form.compute(self.b, *args)
        except Unsupported:
            return None
        if node in self._magnitudes.roundings and (value.has_exp or value.reductions):
            value = self.b.round(value, dtype_of(node))
        if cancels:
            return cancel(self.b, value, self._ratios)
        if self._magnitudes.degree.get(node) == 0:
            self._ratios.add(value)
        return value

    def _choose_form(self, node: Node, placement: Placement) -> tuple[Form, list[Any]] | None:
        if dtype_of(node) == torch.float64 != self.domain.dtype:
            return None
        fitting: list[tuple[Form, list[Any]]] = []
        for form in self._magnitudes.forms.get(node, ()):
            places = [
                arg.place(self.domain, placement) if isinstance(arg, Operand) else ()
                for arg in form.args
            ]
            if None not in places and all(self._reaches(arg.node) for arg in form.operands):
                fitting.append((form, places))
        # A diagonal has two forms, and one of them does not transpose its operand.
        return min(fitting, key=lambda each: sum(map(self.domain.is_askew, each[1])), default=None)

    def _reaches(self, node: Node) -> bool:
        return node.meta["val"].device == self.domain.device or is_cpu_scalar(node)

    def _read_number(self, arg: Argument, placement: Placement) -> Expr:
        if isinstance(arg, Position):
            return self.b.position(placement[arg.dim])
        if isinstance(arg, Extent):
            return self.b.count(placement[arg.dim])
        if isinstance(arg, Node):
            return self.b.load(arg, (), scalar_dtype(arg.meta["val"]))
        assert not isinstance(arg, Operand)
        return self.b.constant(arg, scalar_dtype(arg))

    def _read(self, node: Node, placement: Placement, reuses: bool, depth: int) -> Expr:
        key = (node, placement, reuses)
        if key not in self._values:
            value = self._inline(node, placement, reuses, depth)
            if not value or value.height > _MAX_HEIGHT:
                value = self.b.load(node, placement, dtype_of(node))
            self._values[key] = value
        return self._values[key]

    def _inline(self, node: Node, placement: Placement, reuses: bool, depth: int) -> Expr | None:
        """None if the node is better read from memory."""
        magnitudes, home = self._magnitudes, self._regions.homes.get(node)
        if node not in magnitudes.forms:
            return None
        if magnitudes.forms[node][0].is_view or magnitudes.is_fragile(node):
            return self.compute(node, placement, reuses, depth)
        if not home:
            value = self.compute(node, placement, reuses, depth)
            pays = value and (magnitudes.cancels(node) or self._pays(node, placement, value))
            return value if pays else None
        if home.region is not self or home.placement != placement:
            return None
        if reuses and self.domain.is_whole(placement) and self._regions.is_stored(node):
            self.reused.add(Load(node, placement))
            return None
        is_forward = reuses and node not in magnitudes.gradients
        value = self.compute(node, placement, reuses, depth) if is_forward else home.value
        return value if value and is_small(value.reductions, value.loads) else None

    def _pays(self, node: Node, placement: Placement, value: Expr) -> bool:
        """Whether computing a prologue moves about as little memory as reading its result."""
        new = value.loads - self.scores
        whole = [
            load.node for load in new if load.placement and self.domain.is_whole(load.placement)
        ]
        # Whoever computes a value per row has to read the row.
        element = dtype_of(node) if self.domain.is_whole(placement) else self.domain.dtype
        return (
            sum(dtype_of(each).itemsize for each in whole) <= 2 * element.itemsize
            and len(new) <= _MAX_PROLOGUE_LOADS
            and len(value.reductions) <= _MAX_PROLOGUE_REDUCTIONS
        )


def is_small(reductions: frozenset[Expr], loads: frozenset[Load]) -> bool:
    return len(reductions) <= _MAX_REDUCTIONS and len(loads) <= _MAX_LOADS


def has_kernels(device: torch.device) -> bool:
    if device.type == "cuda":
        return not torch.version.hip and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(device.type == "cpu")


class Regions:
    """The homes of a graph's nodes."""

    def __init__(self, graph: Graph, magnitudes: Magnitudes) -> None:
        self.magnitudes = magnitudes
        self.homes: dict[Node, Home] = {}
        self._regions: dict[Domain, Region] = {}
        for node in graph.nodes:
            if node in magnitudes.forms and (home := self._inherit(node) or self._start(node)):
                self.homes[node] = home

    def is_result(self, node: Node) -> bool:
        """Whether a program should compute the node, if it is needed at all."""
        home = self.homes.get(node)
        if not home or self.magnitudes.forms[node][0].is_view or memory_order(node) is None:
            return False
        return bool(
            home.value.reductions or not home.region.domain.axes or self.magnitudes.cancels(node)
        )

    def is_stored(self, node: Node) -> bool:
        """Whether the forward pass writes the node to memory anyway."""
        if node in self.magnitudes.gradients:
            return False
        return any(
            user.op == "output"
            or (
                self.is_stored(user)
                if user in self.magnitudes.forms and self.magnitudes.forms[user][0].is_view
                else user not in self.homes and not self.magnitudes.is_backward(user)
            )
            for user in node.users
        )

    def _settle(self, node: Node, region: Region, placement: Placement | None) -> Home | None:
        domain = region.domain
        if node.meta["val"].device != domain.device:
            return None
        if placement is None or not (domain.is_whole(placement) or domain.is_per_row(placement)):
            return None
        value = region.compute(node, placement, reuses=False, depth=0)
        if value and (
            value.has_exp or value.loads & region.reused or self.magnitudes.cancels(node)
        ):
            return Home(region, placement, value)
        return None

    def _inherit(self, node: Node) -> Home | None:
        """The home next to an operand's, and if possible next to a fragile one's."""
        choices = []
        for operand in (each for form in self.magnitudes.forms[node] for each in form.operands):
            if other := self.homes.get(operand.node):
                domain = other.region.domain
                placement = operand.place_result(domain, other.placement, node)
                if placement is not None:
                    rank = not self.magnitudes.is_fragile(operand.node), domain.is_askew(placement)
                    choices.append((rank, other.region, placement))
        for _, region, placement in sorted(choices, key=lambda choice: choice[0]):
            if home := self._settle(node, region, placement):
                return home
        return None

    def _start(self, node: Node) -> Home | None:
        """The home of a sum of exponentials, along some axes or of two terms."""
        form, device = self.magnitudes.forms[node][0], node.meta["val"].device
        if node in self.magnitudes.gradients or self.magnitudes.degree.get(node, 0) <= 0:
            return None
        if not (form.is_sum or (form.terms and shape_of(node) and self._normalizes(node))):
            return None
        if not has_kernels(device):
            return None
        term = form.operands[0] if form.is_sum else Operand(node, None)
        dtype = torch.float64 if dtype_of(node) == torch.float64 else torch.float32
        domain, own = self._find_domain(term.node, Domain((), (), dtype, device))
        reduced = [
            dims for dims, dim in zip(own, term.dims or (), strict=False) if dim == ALONG_ROW
        ]
        domain = domain._replace(axes=flatten(reduced))
        if domain not in self._regions:
            self._regions[domain] = Region(domain, self)
        region = self._regions[domain]
        home = self._settle(node, region, term.place_result(domain, own, node))
        if home:
            region.scores |= home.value.loads
        return home

    def _normalizes(self, node: Node) -> bool:
        """Whether the node is under a logarithm or divides an exponential, unlike in SiLU."""
        magnitudes = self.magnitudes
        users = [user for user in node.users if user not in magnitudes.gradients]
        return any(
            form.is_log
            or (node in form.divisors and any(x in magnitudes.degree for x in form.factors))
            for user in users
            for form in magnitudes.forms.get(user, ())
        )

    def _find_domain(self, term: Node, domain: Domain) -> tuple[Domain, Placement]:
        """The finest of the shapes that the term is reshaped from, and its place in that."""
        shape = shape_of(term)
        found: tuple[Domain, Placement] | None = None
        source: Node | None = term
        for _ in range(_MAX_DEPTH):
            if source is None:
                break
            finer = domain._replace(sizes=tuple(size for size in shape_of(source) if size != 1))
            own = finer.group(range(len(finer.sizes)), shape)
            if own is not None and (not found or len(finer.sizes) > len(found[0].sizes)):
                found = finer, own
            forms = self.magnitudes.forms.get(source, ())
            alike = [
                operand.node
                for form in forms
                for operand in form.operands
                if operand.dims is None or shape_of(operand.node) == shape_of(source)
            ]
            source = max(alike, key=self.magnitudes.is_fragile, default=None)
        assert found
        return found
