#ifndef SOFTMAX_DIALECT_STATEOPS_TD
#define SOFTMAX_DIALECT_STATEOPS_TD

include "softmax/Dialect/NamedOpBase.td"

def Softmax_PartialOp : Softmax_NamedOp<"partial", "$input custom<Axes>($axes)"> {
  let summary = "The state (max, sum) of a part of each row";
  let description = [{
    `max = max_i x_i` and `sum = sum_i exp(x_i - max)`, per row. The logsumexp is
    `max + log(sum)`, and the softmax `exp(x - max) / sum`.

    An empty part, or one of `-inf`, gives `(-inf, 0)`. `+inf` gives `(+inf, NaN)`,
    and NaN gives `(NaN, NaN)`.

    (P1) All parts of a state have one type, which is f64 if the input is.

    ```mlir
    %m, %l = softmax.partial %x axis 1 : tensor<8x64xbf16> -> tensor<8xf32>, tensor<8xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments);
  let results = (outs Softmax_StateTensor:$max, Softmax_StateTensor:$sum);
}

def Softmax_CrossEntropyPartialOp : Softmax_NamedOp<"cross_entropy_partial",
    "$input `,` $labels custom<Axes>($axes) `offset` $offset"> {
  let summary = "The state of a part of the vocabulary, with the label's logit";
  let description = [{
    Along its one axis, the input holds the classes from `offset` on. `max` and
    `sum` are those of `softmax.partial`. `logit` is `x[label - offset]`, or NaN
    if the label is not in this part. Once all parts are merged, a row's loss is
    `(max - logit) + log(sum)`, and so NaN for a label that is in no part. A part
    cannot tell that from a label in another part, so no label is an error here:
    test them with `softmax.check_index` where the number of classes is known.

    (P2) `labels` is per row, and `offset` is per row or has rank 0.

    ```mlir
    %m, %l, %z = softmax.cross_entropy_partial %x, %labels axis 1 offset %first
        : tensor<8x64xbf16>, tensor<8xi64>, tensor<i64>
        -> tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input, Softmax_IndexTensor:$labels,
                            Softmax_IndexTensor:$offset), axesArguments);
  let results = (outs Softmax_StateTensor:$max, Softmax_StateTensor:$sum,
                      Softmax_StateTensor:$logit);
}

def Softmax_MergeOp : Softmax_NamedOp<"merge",
    "$maxima `,` $sums (`,` $logits^)? custom<Axes>($axes)"> {
  let summary = "Merges partial states into one";
  let description = [{
    The states are stacked along the axes, as an all-gather leaves them. The
    result is the state of their parts together: `max = max_i maxima_i` and
    `sum = sum_i sums_i * exp(maxima_i - max)`. It can be merged again. `logit`
    is the largest of `logits` that is not NaN, or NaN if all are.

    (P3) There are as many results as operands.

    ```mlir
    %m, %l = softmax.merge %ms, %ls axis 0
        : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<8xf32>, tensor<8xf32>
    ```
  }];
  let arguments = !con((ins Softmax_StateTensor:$maxima, Softmax_StateTensor:$sums,
                            Optional<Softmax_StateTensor>:$logits), axesArguments);
  let results = (outs Softmax_StateTensor:$max, Softmax_StateTensor:$sum,
                      Optional<Softmax_StateTensor>:$logit);
}

#endif // SOFTMAX_DIALECT_STATEOPS_TD
