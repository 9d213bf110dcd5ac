"""Spells a formula of grammar.py in upstream ops, one for each node."""

import struct

from grammar import find_weights, list_nodes
from spelled import Program, Tensor

SCALARS = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "arith.divf",
    "neg": "arith.negf",
    "max": "arith.maximumf",
    "min": "arith.minimumf",
    "greater": "arith.cmpf ogt,",
    "equal": "arith.cmpf oeq,",
} | {name: f"math.{name}" for name in ("exp", "exp2", "log", "log1p", "sqrt")}


def constant(name, number):
    return f"{name} = arith.constant 0x{struct.pack('>f', number).hex().upper()} : f32\n"


class Speller(Program):
    def __init__(self, formula):
        super().__init__(**formula.sizes, n=formula.sizes["i"] * formula.sizes["j"], a=1)
        self.sizes["b"] = self.sizes["j"] - 1
        self.tensors, self.inputs = {}, []
        for node in list_nodes(formula.results):
            if node.op != "constant":
                self.tensors[node] = self.spell(node, [self.tensors.get(x) for x in node.args])
        self.source = self.finish(*(self.tensors[x] for x in formula.results))

    def take(self, array, dims):
        self.inputs.append(array)
        return self.argument(dims, {"b": "i1", "i": "i64", "f": "f32"}[array.dtype.kind])

    def spell_scalar(self, node, x):
        names, body, tensors = [], "", [each for each in x if each]
        for n, (arg, tensor) in enumerate(zip(node.args, x, strict=True)):
            names.append(f"%{'abcd'[sum(map(bool, x[:n]))]}" if tensor else f"%c{n}")
            body += "" if tensor else constant(names[-1], arg.detail)
        if node.op == "pow":
            body += constant("%p", node.detail) + "%r = math.powf %a, %p : f32"
        elif node.op == "weight":
            body += "%r = arith.uitofp %a : i1 to f32"
        elif node.op == "sigmoid":
            body += f"""{constant("%one", 1)}%n = arith.negf %a : f32
                %e = math.exp %n : f32
                %s = arith.addf %e, %one : f32
                %r = arith.divf %one, %s : f32"""
        else:
            op = "arith.select" if node.op == "where" else SCALARS[node.op]
            body += f"%r = {op} {', '.join(names)} : f32"
        dtype = "i1" if node.op in ("greater", "equal") else "f32"
        init = self.define("tensor.empty() : {t}", node.dims, dtype)
        return self.generic(body, tensors, init, node.dims)

    def contract(self, body, x, dims):
        zero = self.define("arith.constant 0.0 : f32").name
        empty = self.define("tensor.empty() : {t}", dims, "f32").name
        init = self.define(
            f"linalg.fill ins({zero} : f32) outs({empty} : {{t}}) -> {{t}}", dims, "f32"
        )
        loops = "".join(dict.fromkeys(dims + x[0].dims + x[1].dims))
        return self.generic(f"{body}\n%r = arith.addf %out, %term : f32", x, init, loops)

    def roll(self, x, steps):
        rows, cut = self.sizes["i"], -steps % self.sizes["j"]
        parts = [
            self.define(
                f"tensor.extract_slice {x.name}[0, {start}] [{rows}, {size}] [1, 1]"
                f" : {self.type_of(x)} to {{t}}",
                "ia" if size == 1 else "ib",
                "f32",
            )
            for start, size in ((cut, self.sizes["j"] - cut), (0, cut))
        ]
        names, types = ", ".join(p.name for p in parts), ", ".join(map(self.type_of, parts))
        return self.define(f"tensor.concat dim(1) {names} : ({types}) -> {{t}}", "ij", "f32")

    def reshape(self, x, dims):
        text = f"tensor.collapse_shape {x.name} [[0, 1]] : {self.type_of(x)} into {{t}}"
        flat, sizes = self.define(text, "n", "f32"), [self.sizes[d] for d in dims]
        text = f"tensor.expand_shape {flat.name} [[0, 1]] output_shape {sizes}"
        return self.define(f"{text} : {self.type_of(flat)} into {{t}}", dims, "f32")

    def spell(self, node, x):
        match node.op:
            case "input":
                return self.take(node.detail, node.dims)
            case "sum" | "amax":
                return self.reduce("addf" if node.op == "sum" else "maximumf", x[0], node.detail)
            case "softmax":
                return self.softmax(x[0], node.detail)
            case "spread":
                return self.map("", x[0], dims=node.dims)
            case "rename":
                return Tensor(x[0].name, node.dims, "f32")
            case "reshape":
                return self.reshape(x[0], node.dims)
            case "roll":
                return self.roll(x[0], node.detail)
            case "contract":
                return self.contract("%term = arith.mulf %a, %b : f32", x, node.dims)
            case "cumsum" | "cumsum_back" | "scatter" | "gather":
                weights = self.take(find_weights(node, self.sizes["j"]), "jk")
                body = constant("%zero", 0) + "%term = arith.select %b, %a, %zero : f32"
                return self.contract(body, [Tensor(x[0].name, "ik", "f32"), weights], "ij")
        return self.spell_scalar(node, x)
