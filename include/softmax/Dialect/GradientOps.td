#ifndef SOFTMAX_DIALECT_GRADIENTOPS_TD
#define SOFTMAX_DIALECT_GRADIENTOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "softmax/Dialect/SoftmaxDialect.td"

class Softmax_SameTypes<string from, string to> : RangedTypesMatchWith<
    "'" # to # "' have the types of '" # from # "'", from, to,
    "llvm::make_range($_self.begin(), $_self.end())">;

def Softmax_GradientOp : Softmax_Op<"gradient", [
    Pure, AttrSizedOperandSegments, Softmax_SameTypes<"outputs", "cotangents">,
    Softmax_SameTypes<"gradients", "inputs">]> {
  let summary = "The gradients of a function's arguments, by reverse mode";
  let description = [{
    For each of `inputs`, the gradient of the sum of `outputs` times their
    `cotangents`. `--softmax-differentiate` replaces it with row programs.
    `saved` takes the results of `softmax.saved` for the same outputs from an
    earlier call, so that the forward pass need not run again.

    (G1) There is at least one output and one input.
    (G2) The inputs are different arguments of the function that holds the op.

    ```mlir
    %dq, %dk = softmax.gradient %o by %do for %q, %k : !o -> !q, !k
    %dv = softmax.gradient %o by %do for %v saved(%o0, %m, %l : !o, !row, !row) : !o -> !v
    ```
  }];
  let arguments = (ins Variadic<Softmax_FloatTensor>:$outputs,
                       Variadic<Softmax_FloatTensor>:$cotangents,
                       Variadic<Softmax_FloatTensor>:$inputs,
                       Variadic<Softmax_FloatTensor>:$saved);
  let results = (outs Variadic<Softmax_FloatTensor>:$gradients);
  let assemblyFormat = [{
    $outputs `by` $cotangents `for` $inputs (`saved` `(` $saved^ `:` type($saved) `)`)?
    attr-dict `:` type($outputs) `->` type($gradients)
  }];
  let hasVerifier = 1;
}

def Softmax_SavedOp : Softmax_Op<"saved", [Pure]> {
  let summary = "What a gradient keeps of the forward pass";
  let description = [{
    For each program of the form of attention that `outputs` come from, in order:
    its results that have features, and then its maxima and sums per query. For a
    plain softmax these are the result, the maximum and the sum of exponentials.
    They have the dimensions of the row program, but those of size 1 may be left
    out. If other types are asked for, the error names the right ones. All else is
    computed again.

    ```mlir
    %o0, %m, %l = softmax.saved %o : !o -> !o, !row, !row
    ```
  }];
  let arguments = (ins Variadic<Softmax_FloatTensor>:$outputs);
  let results = (outs Variadic<Softmax_FloatTensor>:$saved);
  let assemblyFormat = "$outputs attr-dict `:` type($outputs) `->` type($saved)";
}

#endif // SOFTMAX_DIALECT_GRADIENTOPS_TD
