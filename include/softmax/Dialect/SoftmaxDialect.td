#ifndef SOFTMAX_DIALECT_SOFTMAXDIALECT_TD
#define SOFTMAX_DIALECT_SOFTMAXDIALECT_TD

include "mlir/IR/OpBase.td"

def Softmax_Dialect : Dialect {
  let name = "softmax";
  let cppNamespace = "::mlir::softmax";
  let summary = "Softmax and its family, as named ops and as row programs";
  let description = [{
    Named ops say what to compute, on tensors. A row program, `softmax.rows`,
    says how, for one element of one row. The passes after
    `--softmax-decompose` see row programs only.

    A named op computes in f64 if any operand or result is f64, and otherwise
    in f32. Its element types may all differ. These rules hold for each:

    (C1) `axis a` or `axes [a, b]` names at least one dimension, none twice, each
    in `[-rank, rank)`. A negative one counts from the end. A *row* is the
    elements that differ only along these. A rank-0 tensor is one row of one
    element, with axis 0 or -1. Top-k and cross-entropy take exactly one axis, of
    a tensor of rank 1 or more.
    (C2) A tensor "in the input's shape" has its rank and sizes. A size may be
    dynamic in one and static in the other, and is then checked at run time.
    (C3) A tensor "per row" has the input's shape without the axes, or with a
    static size of 1 along each.
    (C4) `temperature T` is a number, a rank-0 tensor or a tensor per row, and 1
    by default. The maximum is subtracted before the division, so finite logits
    never give NaN. `T = 0` gives the limit from above: equal shares for the
    maxima.

    These unit attributes say something of an op:

    (U1) `softmax.storage`, on an `arith.truncf` in a row program: it only rounds
    for an output, so a program that is fused with this one takes the unrounded
    value. `fastmath<contract>` is read as this.
    (U2) `softmax.deliberate`, on another such cast: it must round.
    (U3) `softmax.small_argument`, on a `math.exp`: the argument is at most 80, and
    the relative error may grow as `1e-7` times its magnitude.
    (U4) `softmax.stable`, on a row program: it is right as it is written.
    (U5) `softmax.outlined`, on a function: `--softmax-outline` has made it.

    A host compiler that describes its graph to the passes uses these integers:

    (U6) `softmax.node`: the op only describes the host's node of this number. It is
    left to the host, even as a row program, unless a pass takes it into one of ours.
    (U7) `softmax.copy_of`: the op is that node on other operands.
    (U8) `softmax.phase`: results of different phases, such as the forward and the
    backward pass, never share a program.
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "tensor::TensorDialect"];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
}

class Softmax_Op<string mnemonic, list<Trait> traits = []>
    : Op<Softmax_Dialect, mnemonic, traits>;

def Softmax_Float : AnyTypeOf<[F16, BF16, F32, F64], "f16, bf16, f32 or f64",
                              "::mlir::FloatType">;
def Softmax_FloatTensor : RankedTensorOf<[Softmax_Float]>;

#endif // SOFTMAX_DIALECT_SOFTMAXDIALECT_TD
