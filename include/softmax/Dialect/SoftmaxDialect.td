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
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Softmax_Op<string mnemonic, list<Trait> traits = []>
    : Op<Softmax_Dialect, mnemonic, traits>;

def Softmax_Float : AnyTypeOf<[F16, BF16, F32, F64], "f16, bf16, f32 or f64",
                              "::mlir::FloatType">;
def Softmax_FloatTensor : RankedTensorOf<[Softmax_Float]>;

#endif // SOFTMAX_DIALECT_SOFTMAXDIALECT_TD
