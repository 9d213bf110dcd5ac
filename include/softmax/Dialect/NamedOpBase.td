#ifndef SOFTMAX_DIALECT_NAMEDOPBASE_TD
#define SOFTMAX_DIALECT_NAMEDOPBASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "softmax/Dialect/SoftmaxDialect.td"

def Softmax_IndexTensor : RankedTensorOf<[I32, I64]>;
def Softmax_StateTensor : RankedTensorOf<[F32, F64]>;
def Softmax_TargetTensor : RankedTensorOf<[Softmax_Float, I32, I64]>;

def Softmax_LossReduction : I32Enum<"LossReduction", "how losses are combined", [
    I32EnumCase<"None", 0, "none">, I32EnumCase<"Sum", 1, "sum">,
    I32EnumCase<"Mean", 2, "mean">]> {
  let cppNamespace = "::mlir::softmax";
}
def Softmax_LossReductionAttr
    : EnumAttr<Softmax_Dialect, Softmax_LossReduction, "reduction">;

def Softmax_Named : NativeOpTrait<"Named"> {
  let cppNamespace = "::mlir::softmax";
}

class Softmax_NamedOp<string mnemonic, string format, list<Trait> traits = []>
    : Softmax_Op<mnemonic, traits # [Pure, Softmax_Named]> {
  let assemblyFormat = format # " attr-dict `:` type(operands) `->` type(results)";
  let hasVerifier = 1;
}

defvar axesArguments = (ins DenseI64ArrayAttr:$axes);

defvar temperatureArguments = (ins Optional<Softmax_FloatTensor>:$temperature,
                                   OptionalAttr<F64Attr>:$constant_temperature);

#endif // SOFTMAX_DIALECT_NAMEDOPBASE_TD
