#ifndef SOFTMAX_DIALECT_NAMEDOPS_TD
#define SOFTMAX_DIALECT_NAMEDOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "softmax/Dialect/SoftmaxDialect.td"

def Softmax_SoftmaxOp : Softmax_Op<"softmax", [Pure]> {
  let summary = "Normalized exponentials along one axis";
  let description = [{
    `y_i = exp(x_i) / sum_j exp(x_j)` along `axis`, computed without overflow:
    in f64 if either type is f64, and otherwise in f32.

    `-inf` gives an exact 0. A row that holds a NaN or `+inf`, or nothing but
    `-inf`, gives NaN throughout. An empty tensor gives an empty tensor.

    (C1) `-rank <= axis < rank`. A negative axis counts from the end, and a
    rank-0 tensor is one row of one element, with axis 0 or -1.
    (C2) The result has the input's shape. Its element type may differ.

    ```mlir
    %y = softmax.softmax %x axis 1 : tensor<?x1024xbf16> -> tensor<?x1024xf32>
    ```
  }];
  let arguments = (ins Softmax_FloatTensor:$input, I64Attr:$axis);
  let results = (outs Softmax_FloatTensor:$result);
  let assemblyFormat = [{
    $input `axis` $axis attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // SOFTMAX_DIALECT_NAMEDOPS_TD
