#ifndef SOFTMAX_DIALECT_FOREIGNOPS_TD
#define SOFTMAX_DIALECT_FOREIGNOPS_TD

include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "softmax/Dialect/ScheduleAttr.td"

def Softmax_ForeignRole : Softmax_Enum<"ForeignRole", "what a host's op does with its data", [
  I32EnumCase<"Opaque", 0, "opaque">, I32EnumCase<"Moves", 1, "moves">,
  I32EnumCase<"Fills", 2, "fills">, I32EnumCase<"Adds", 3, "adds">,
  I32EnumCase<"Scans", 4, "scans">, I32EnumCase<"FillsZeros", 5, "fills_zeros">,
  I32EnumCase<"Maximizes", 6, "maximizes">, I32EnumCase<"Gathers", 7, "gathers">,
  I32EnumCase<"ScansLogarithms", 8, "scans_logarithms">,
  I32EnumCase<"Multiplies", 9, "multiplies">, I32EnumCase<"Sums", 10, "sums">]>;

def Softmax_ForeignRoleAttr : EnumAttr<Softmax_Dialect, Softmax_ForeignRole, "foreign_role">;

def Softmax_ForeignOp : Softmax_Op<"foreign", [
    Pure, AttrSizedOperandSegments, DestinationStyleOpInterface]> {
  let summary = "Stands for an op of the host compiler that linalg cannot describe";
  let description = [{
    Only the host can run it. `others` are indices and the like, and `init` gives
    the result its sizes. Ops with one label and the same `others` address the same
    places. The role says how an exponent passes through:

    | Role | The result |
    |---|---|
    | `opaque` | Is unknown |
    | `moves` | Has only elements of the data |
    | `fills` | Has those, and constants |
    | `adds` | Is the first of the data, with each element of the second added to one place |
    | `scans` | Is the running sum of the data along a dimension |
    | `multiplies` | Has products of elements of the data, as a reduction or a running product does |

    `--softmax-stabilize` copies such an op onto significands and exponents, in f32
    or f64. A copy may have one of these roles, which the host must then provide:

    | Role | The op, but |
    |---|---|
    | `fills_zeros` | With 0 for its constants |
    | `maximizes` | Taking the maximum where it adds |
    | `gathers` | Reversed: each element that it would add takes the data at its place |
    | `scans_logarithms` | As `log(scan(exp(x)))`, with no overflow |
    | `sums` | Adding where it multiplies |

    (G1) Unless it is opaque, the data and the result have one float type.
    (G2) `adds` and `maximizes` take two of data, `moves` and both kinds of `fills`
    at least one, and the others one.

    ```mlir
    %sums = softmax.foreign "scatter_add" adds (%zeros, %terms : tensor<4xf32>, tensor<9xf32>)
        with (%places : tensor<9xi64>) outs(%init : tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$label, Softmax_ForeignRoleAttr:$role,
                       Variadic<AnyRankedTensor>:$data, Variadic<AnyRankedTensor>:$others,
                       AnyRankedTensor:$init);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $label $role (` ` `(` $data^ `:` type($data) `)`)?
    (`with` ` ` `(` $others^ `:` type($others) `)`)? `outs` `(` $init `:` type($init) `)` attr-dict
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }
  }];
  let hasVerifier = 1;
}

def Softmax_SplitOp : Softmax_Op<"internal.split", [
    Pure, AllTypesMatch<["significand", "exponent"]>,
    AllShapesMatch<["tensor", "exponent"]>]> {
  let summary = "Internal: a tensor as `significand * exp(exponent)`";
  let description = [{ It exists only while `--softmax-stabilize` runs. }];
  let arguments = (ins Softmax_FloatTensor:$tensor);
  let results = (outs Softmax_FloatTensor:$significand, Softmax_FloatTensor:$exponent);
  let assemblyFormat = "$tensor attr-dict `:` type($tensor) `->` type($exponent)";
}

#endif // SOFTMAX_DIALECT_FOREIGNOPS_TD
