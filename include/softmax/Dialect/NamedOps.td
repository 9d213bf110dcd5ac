#ifndef SOFTMAX_DIALECT_NAMEDOPS_TD
#define SOFTMAX_DIALECT_NAMEDOPS_TD

include "softmax/Dialect/NamedOpBase.td"

def Softmax_SoftmaxOp : Softmax_NamedOp<"softmax",
    "$input custom<Axes>($axes) " #
    "`` custom<Temperature>($temperature, $constant_temperature)" #
    " (`zero_masked_rows` $zero_masked_rows^)?"> {
  let summary = "Normalized exponentials";
  let description = [{
    `y_i = exp(x_i / T) / sum_j exp(x_j / T)`, in the input's shape.

    `-inf` gives an exact 0. A row that holds a NaN or `+inf` gives NaN
    throughout. So does a row of nothing but `-inf`, unless `zero_masked_rows`
    makes it 0.

    ```mlir
    %y = softmax.softmax %x axis 1 : tensor<?x1024xbf16> -> tensor<?x1024xf32>
    %z = softmax.softmax %x axis -1 temperature %t zero_masked_rows
        : tensor<?x1024xbf16>, tensor<?xf32> -> tensor<?x1024xbf16>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments,
                       temperatureArguments, (ins UnitAttr:$zero_masked_rows));
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_SoftmaxBackwardOp : Softmax_NamedOp<"softmax_backward",
    "$output `,` $grad custom<Axes>($axes) " #
    "`` custom<Temperature>($temperature, $constant_temperature)"> {
  let summary = "The gradient of softmax, from its output";
  let description = [{
    `dx_i = y_i * (dy_i - sum_j y_j * dy_j) / T`. All three have one shape.

    ```mlir
    %dx = softmax.softmax_backward %y, %dy axis 1
        : tensor<8x64xf32>, tensor<8x64xf32> -> tensor<8x64xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$output, Softmax_FloatTensor:$grad),
                       axesArguments, temperatureArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_LogSoftmaxOp : Softmax_NamedOp<"log_softmax",
    "$input custom<Axes>($axes) " #
    "`` custom<Temperature>($temperature, $constant_temperature)"> {
  let summary = "The logarithm of softmax";
  let description = [{
    `y_i = x_i / T - log(sum_j exp(x_j / T))`, in the input's shape. `-inf`
    gives `-inf`, and a row is NaN where its softmax is.

    ```mlir
    %y = softmax.log_softmax %x axes [1, 2] temperature 0.7
        : tensor<8x4x16xf32> -> tensor<8x4x16xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments,
                       temperatureArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_LogSoftmaxBackwardOp : Softmax_NamedOp<"log_softmax_backward",
    "$output `,` $grad custom<Axes>($axes) " #
    "`` custom<Temperature>($temperature, $constant_temperature)"> {
  let summary = "The gradient of log_softmax, from its output";
  let description = [{
    `dx_i = (dy_i - exp(y_i) * sum_j dy_j) / T`. All three have one shape.

    ```mlir
    %dx = softmax.log_softmax_backward %y, %dy axis 1
        : tensor<8x64xf32>, tensor<8x64xf32> -> tensor<8x64xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$output, Softmax_FloatTensor:$grad),
                       axesArguments, temperatureArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_LogSumExpOp : Softmax_NamedOp<"logsumexp", "$input custom<Axes>($axes)"> {
  let summary = "The logarithm of a sum of exponentials";
  let description = [{
    `log(sum_i exp(x_i))`, per row. It is NaN for a row with a NaN, else `+inf`
    for one with `+inf`, and `-inf` for an empty row or one of `-inf`.

    ```mlir
    %y = softmax.logsumexp %x axis 1 : tensor<8x64xf16> -> tensor<8xf32>
    %z = softmax.logsumexp %x axes [0, 1] : tensor<8x64xf16> -> tensor<1x1xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_LogSumExpBackwardOp : Softmax_NamedOp<"logsumexp_backward",
    "$input `,` $grad custom<Axes>($axes)"> {
  let summary = "The gradient of logsumexp";
  let description = [{
    `dx_i = softmax(x)_i * dy`, with `dy` per row. It takes the input, because a
    saved logsumexp has rounded its logarithm away where the maximum is large.

    ```mlir
    %dx = softmax.logsumexp_backward %x, %dy axis 1
        : tensor<8x64xf32>, tensor<8xf32> -> tensor<8x64xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input, Softmax_FloatTensor:$grad),
                       axesArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_TopKOp : Softmax_NamedOp<"topk",
    "$input custom<Axes>($axes) `k` $k " #
    "`` custom<Temperature>($temperature, $constant_temperature)"> {
  let summary = "The k largest probabilities of softmax, and where they are";
  let description = [{
    Both results have the input's shape with `k` along the one axis, and start
    with the largest. The values are not normalized again. The order is that of
    the exact `x / T`: ties go to the lower index, and NaN counts as largest.

    (K1) `1 <= k <= 1024`, and `k <= n <= 2^32` for rows of `n` elements; `n <= 2^31`
    with i32 indices, and `n <= 2^24` with `k > 64`.

    ```mlir
    %p, %i = softmax.topk %x axis 1 k 8 temperature 0.8
        : tensor<?x50257xbf16> -> tensor<?x8xf32>, tensor<?x8xi64>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments,
                       (ins I64Attr:$k), temperatureArguments);
  let results = (outs Softmax_FloatTensor:$values, Softmax_IndexTensor:$indices);
}

def Softmax_TopKBackwardOp : Softmax_NamedOp<"topk_backward",
    "$input `,` $values `,` $indices `,` $grad custom<Axes>($axes) " #
    "`` custom<Temperature>($temperature, $constant_temperature)"> {
  let summary = "The gradient of topk";
  let description = [{
    With `t_j = values_j * grad_j`,
    `dx_i = (sum_{j: indices_j = i} t_j - softmax(x / T)_i * sum_j t_j) / T`.
    `values`, `indices` and `grad` have the shape of topk's results. An index
    outside the row is an error, and makes the row NaN.

    (K2) Their size along the axis is static, and from 1 to 64.

    ```mlir
    %dx = softmax.topk_backward %x, %p, %i, %dp axis 1
        : tensor<8x64xf32>, tensor<8x2xf32>, tensor<8x2xi64>, tensor<8x2xf32>
        -> tensor<8x64xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input, Softmax_FloatTensor:$values,
                            Softmax_IndexTensor:$indices, Softmax_FloatTensor:$grad),
                       axesArguments, temperatureArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

#endif // SOFTMAX_DIALECT_NAMEDOPS_TD
