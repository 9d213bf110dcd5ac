#ifndef SOFTMAX_DIALECT_ROWOPS_TD
#define SOFTMAX_DIALECT_ROWOPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "softmax/Dialect/ScheduleAttr.td"

defvar rowElements = [F16, BF16, F32, F64, I1, I8, I16, I32, I64];
def Softmax_RowOperand
    : AnyTypeOf<[RankedTensorOf<rowElements>, MemRefOf<rowElements>],
                "ranked tensor or memref of f16, bf16, f32, f64 or integers up to i64">;
def Softmax_Accumulator : AnyTypeOf<[F32, F64], "f32 or f64">;

def Softmax_RowsOp : Softmax_Op<"rows", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A row program: scalar code for one element, with reductions along the row";
  let description = [{
    The op ranges over a domain. The dimensions in `axes` are *reduced*, and the
    others tell rows apart. The body receives one element of each input and
    yields one of each output. Outputs are never read.

    Each operand has a map from the domain to its own dimensions. Without
    `maps`, the domain has the largest rank among the operands; an operand of
    that rank spans it, one with a dimension for each row dimension spans those,
    and a rank-0 operand is the same everywhere.

    (R1) There is one map per operand, all over one domain.
    (R2) A map has one result per dimension of its operand: a dimension of the
    domain, used once, or 0 where the operand has size 1.
    (R3) Every dimension of the domain is spanned by an operand, and the operands
    agree on its size.
    (R4) `axes` are increasing dimensions of the domain.
    (R5) There is at least one output. Each spans every row dimension, and all
    of the reduced dimensions or none.
    (R6) The operands are all tensors or all memrefs.
    (R7) The body's arguments have the inputs' element types.
    (R8) The body holds scalar `arith`, `math` and `softmax` ops only.
    (R9) The body yields the outputs' element types.
    (R10) A yielded value varies along no dimension that its output lacks.

    `schedule` lists ways to run on a GPU. A launch takes the first that applies.

    ```mlir
    %y = softmax.rows axis 1 ins(%x : tensor<4x?xf32>) outs(%init : tensor<4x?xf32>) {
    ^bb0(%s: f32):
      %e = math.exp %s : f32
      %l = softmax.sum %e : f32
      %p = arith.divf %e, %l : f32
      softmax.yield %p : f32
    }
    ```
  }];
  let arguments = (ins
    Variadic<Softmax_RowOperand>:$inputs,
    Variadic<Softmax_RowOperand>:$outputs,
    DenseI64ArrayAttr:$axes,
    AffineMapArrayAttr:$maps,
    OptionalAttr<Softmax_ScheduleArrayAttr>:$schedules
  );
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    // Leaves a body that has its arguments and no ops.
    OpBuilder<(ins "ValueRange":$inputs, "ValueRange":$outputs,
                   "ArrayRef<int64_t>":$axes, "ArrayRef<AffineMap>":$maps)>
  ];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }

    unsigned getDomainRank() { return getMap(0).getNumDims(); }
    /// The map of an operand. Inputs are numbered first.
    AffineMap getMap(unsigned operand) {
      return cast<AffineMapAttr>(getMaps()[operand]).getValue();
    }
    /// The dimension of `operand` that runs along `dim` of the domain, if any.
    std::optional<unsigned> getOperandDim(unsigned operand, unsigned dim);
    /// The dimensions of the domain that `operand` spans.
    DimSet getSpan(unsigned operand);
    DimSet getReducedDims();
    /// The domain's sizes, dynamic where no operand has a static one.
    SmallVector<int64_t> getStaticDomain();
    ValueRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

class Softmax_BodyOp<string mnemonic, list<Trait> traits = []>
    : Softmax_Op<mnemonic, traits # [Pure, HasParent<"RowsOp">]>;

def Softmax_YieldOp : Softmax_BodyOp<"yield", [ReturnLike, Terminator]> {
  let summary = "Gives one element of each output of a row program";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

class Softmax_DomainOp<string mnemonic> : Softmax_BodyOp<mnemonic> {
  let arguments = (ins I64Attr:$dim);
  let results = (outs Index:$result);
  let assemblyFormat = "$dim attr-dict";
  let hasVerifier = 1;
}

def Softmax_IndexOp : Softmax_DomainOp<"index"> {
  let summary = "The element's position along a dimension of the domain";
  let description = [{ (D1) `dim` is a dimension of the domain. }];
}

def Softmax_SizeOp : Softmax_DomainOp<"size"> {
  let summary = "The size of a dimension of the domain";
  let description = [{ (D1) `dim` is a dimension of the domain. }];
}

def Softmax_Reduction : NativeOpTrait<"Reduction"> {
  let cppNamespace = "::mlir::softmax";
}

class Softmax_ReductionOp<string mnemonic>
    : Softmax_BodyOp<mnemonic, [Softmax_Reduction, SameOperandsAndResultType]>;

class Softmax_PlainReductionOp<string mnemonic> : Softmax_ReductionOp<mnemonic> {
  let arguments = (ins Softmax_Accumulator:$value);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Softmax_MaxOp : Softmax_PlainReductionOp<"max"> {
  let summary = "The maximum of a value over the row";
  let description = [{ NaN if any element is NaN, and `-inf` for an empty row. }];
}

def Softmax_SumOp : Softmax_PlainReductionOp<"sum"> {
  let summary = "The sum of a value over the row";
  let description = [{
    Summed in blocks, in an order that the schedule fixes. An empty row gives 0.
  }];
}

def Softmax_OnlineSumOp : Softmax_ReductionOp<"online_sum"> {
  let summary = "A row's maximum and its shifted exponential sum, in one sweep";
  let description = [{
    `max` is the `softmax.max` of `score`. With the *pivot* `p`, which is `max`
    clamped below at the lowest finite value,
    `sum = sum_i weight_i * exp(score_i - p)`. The weight defaults to 1.

    Partial states `(max, sum)` merge by moving both sums to the larger pivot and
    adding, so a row can be split in any way. Ops with one score share a pivot.

    An empty row, or one of `-inf`, gives `(-inf, 0)`. A NaN or `+inf` makes
    `sum` NaN.

    ```mlir
    %m, %l = softmax.online_sum %s : f32
    %n, %a = softmax.online_sum %s weight %w : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$score,
                       Optional<Softmax_Accumulator>:$weight);
  let results = (outs Softmax_Accumulator:$max, Softmax_Accumulator:$sum);
  let assemblyFormat = "$score (`weight` $weight^)? attr-dict `:` type($sum)";
}

#endif // SOFTMAX_DIALECT_ROWOPS_TD
