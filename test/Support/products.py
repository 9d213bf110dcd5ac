"""Attention as frontends spell it in linalg, with reshapes and dynamic sizes."""

import math

import numpy as np
from harness import encode
from spelled import BITS, Program


class Products(Program):
    """The dimensions in `dynamic` are open in the types. An argument must have each."""

    def __init__(self, dynamic="", **sizes):
        super().__init__(**sizes)
        self.dynamic = set(dynamic)
        self.measured = {}

    def type_of(self, x):
        sizes = ("?" if d in self.dynamic else self.sizes[d] for d in x.dims)
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{x.dtype}>"

    def measure(self, x):
        """Sizes come from the last tensor that had them, which must not stay for that."""
        for n, d in enumerate(x.dims):
            if d in self.dynamic:
                number = super().define(f"arith.constant {n} : index").name
                query = f"tensor.dim {x.name}, {number} : {self.type_of(x)}"
                self.measured[d] = super().define(query).name
        return x

    def argument(self, dims, dtype="f32"):
        return self.measure(super().argument(dims, dtype))

    def define(self, text, dims="", dtype=""):
        if text.startswith("tensor.empty()"):
            sizes = ", ".join(self.measured[d] for d in dims if d in self.dynamic)
            return super().define(text.replace("()", f"({sizes})"), dims, dtype)
        return self.measure(super().define(text, dims, dtype))

    def full(self, number, dims, dtype="f32"):
        scalar = self.define(f"arith.constant {BITS[dtype].get(number, number)} : {dtype}")
        empty = self.define("tensor.empty() : {t}", dims, dtype)
        fill = f"linalg.fill ins({scalar.name} : {dtype}) outs({empty.name} : {{t}}) -> {{t}}"
        return self.define(fill, dims, dtype)

    def product(self, x, y, dims, *others, term="%t = arith.mulf %a, %b", start=None):
        loops = "".join(dict.fromkeys(dims + x.dims + y.dims))
        body = f"{term} : {x.dtype}\n%r = arith.addf %out, %t : {x.dtype}"
        return self.generic(body, [x, y, *others], start or self.full("0.0", dims, x.dtype), loops)

    def named(self, op, x, y, dims):
        zeros = self.full("0.0", dims, x.dtype)
        inputs = f"{x.name}, {y.name} : {self.type_of(x)}, {self.type_of(y)}"
        return self.define(f"{op} ins({inputs}) outs({zeros.name} : {{t}}) -> {{t}}", dims, x.dtype)

    def convert(self, op, x, dtype):
        return self.map(f"%r = arith.{op} %a : {x.dtype} to {dtype}", x, dtype=dtype)

    def collapse(self, x, parts, whole):
        """The neighbours in `parts` become the dimension `whole`."""
        self.sizes[whole] = math.prod(self.sizes[d] for d in parts)
        if self.dynamic & set(parts):
            self.dynamic.add(whole)
        text = f"tensor.collapse_shape {x.name} {group(x.dims, parts)} : {self.type_of(x)} into"
        return self.define(text + " {t}", x.dims.replace(parts, whole), x.dtype)

    def expand(self, x, whole, parts):
        dims = x.dims.replace(whole, parts)
        sizes = ", ".join(self.measured.get(d, str(self.sizes[d])) for d in dims)
        text = f"tensor.expand_shape {x.name} {group(dims, parts)} output_shape [{sizes}]"
        return self.define(f"{text} : {self.type_of(x)} into {{t}}", dims, x.dtype)

    def get_inputs(self):
        rng = np.random.default_rng(0)
        arrays = [rng.normal(0, 1.2, [self.sizes[d] for d in x.dims]) for x in self.arguments]
        return [
            encode(a > -0.5 if x.dtype == "i1" else a, x.dtype)
            for a, x in zip(arrays, self.arguments, strict=True)
        ]


def group(dims, parts):
    first = dims.index(parts)
    others = [[n] for n, d in enumerate(dims) if d not in parts]
    return sorted([*others, list(range(first, first + len(parts)))])
