#ifndef SOFTMAX_DIALECT_LOSSOPS_TD
#define SOFTMAX_DIALECT_LOSSOPS_TD

include "softmax/Dialect/NamedOpBase.td"

defvar reductionArguments = (ins
  DefaultValuedAttr<Softmax_LossReductionAttr, "LossReduction::Mean">:$reduction);

class Softmax_CrossEntropyBase<string mnemonic, dag more = (ins), string moreFormat = "">
    : Softmax_NamedOp<mnemonic,
        "$input `,` $target" # moreFormat # [{ custom<Axes>($axes)
        oilist(`weight` $weight | `ignore_index` $ignore_index
             | `label_smoothing` `` custom<Number>($label_smoothing)
             | `reduction` $reduction) }]> {
  let arguments = !con(
    (ins Softmax_FloatTensor:$input, Softmax_TargetTensor:$target), more,
    (ins Optional<Softmax_FloatTensor>:$weight), axesArguments,
    (ins OptionalAttr<I64Attr>:$ignore_index, OptionalAttr<F64Attr>:$label_smoothing),
    reductionArguments);
}

def Softmax_CrossEntropyOp : Softmax_CrossEntropyBase<"cross_entropy"> {
  let summary = "Cross-entropy of logits, as torch.nn.functional.cross_entropy";
  let description = [{
    The `C` classes lie along the one axis. `target` is a label per row, or
    probabilities in the input's shape. A label stands for the row that is 1
    there and 0 elsewhere. With `e = label_smoothing`, a row's loss is
    `-sum_i weight_i * ((1 - e) * target_i + e / C) * log_softmax(x)_i`. For a
    label and `e = 0`, only that label's term is taken.

    A row whose label is `ignore_index`, by default -100, gives 0 whatever it
    holds. Any other label outside `[0, C)` is an error, and gives NaN.

    `reduction none` gives a result per row; `sum` and the default, `mean`, give
    rank 0. With labels, the mean divides by the weights of the labels that are
    kept. With probabilities, it divides by the number of rows. A mean of nothing
    is NaN.

    (L1) `weight` has shape `C`.
    (L2) `0 <= label_smoothing <= 1`.
    (L3) `ignore_index` needs labels.

    ```mlir
    %loss = softmax.cross_entropy %x, %labels axis 1
        : tensor<?x50257xbf16>, tensor<?xi64> -> tensor<f32>
    %each = softmax.cross_entropy %image, %classes axis 1 weight %w
        ignore_index 255 label_smoothing 0.1 reduction none
        : tensor<4x21x64xf32>, tensor<4x64xi32>, tensor<21xf32> -> tensor<4x64xf32>
    ```
  }];
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_CrossEntropyBackwardOp : Softmax_CrossEntropyBase<"cross_entropy_backward",
    (ins Softmax_FloatTensor:$grad), " `,` $grad"> {
  let summary = "The gradient of cross_entropy for its logits";
  let description = [{
    Takes the options of `softmax.cross_entropy`, and `grad` in the shape of its
    result. An ignored row gives 0. Any other label outside `[0, C)` is an error,
    and gives NaN.

    ```mlir
    %dx = softmax.cross_entropy_backward %x, %labels, %dloss axis 1 reduction sum
        : tensor<8x64xf32>, tensor<8xi64>, tensor<f32> -> tensor<8x64xf32>
    ```
  }];
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_CrossEntropyWithGradOp : Softmax_CrossEntropyBase<"cross_entropy_with_grad"> {
  let summary = "Cross-entropy and its gradient, in one read and one write";
  let description = [{
    The results of `softmax.cross_entropy`, and of its backward op with a `grad`
    of 1. A caller may pass the logits' own buffer for the gradient.

    ```mlir
    %loss, %dx = softmax.cross_entropy_with_grad %x, %labels axis 1
        : tensor<8x64xbf16>, tensor<8xi64> -> tensor<f32>, tensor<8x64xbf16>
    ```
  }];
  let results = (outs Softmax_FloatTensor:$loss, Softmax_FloatTensor:$gradient);
}

class Softmax_BceBase<string mnemonic, dag more = (ins), string moreFormat = "">
    : Softmax_NamedOp<mnemonic, "$input `,` $target" # moreFormat # [{
        oilist(`weight` $weight | `pos_weight` $pos_weight | `reduction` $reduction) }],
        [AttrSizedOperandSegments]> {
  let arguments = !con(
    (ins Softmax_FloatTensor:$input, Softmax_FloatTensor:$target), more,
    (ins Optional<Softmax_FloatTensor>:$weight, Optional<Softmax_FloatTensor>:$pos_weight),
    reductionArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_BceWithLogitsOp : Softmax_BceBase<"bce_with_logits"> {
  let summary = "Binary cross-entropy of logits";
  let description = [{
    `-weight * (pos_weight * y * log(sigmoid(x)) + (1 - y) * log(1 - sigmoid(x)))`,
    where the target `y` has the input's shape. An infinite logit gives the
    limit: a term whose factor is 0 is 0.

    `reduction none` gives a result in the input's shape; `sum` and the default,
    `mean`, give rank 0. The mean divides by the number of elements.

    (L4) `weight` and `pos_weight` broadcast to the input as in NumPy: they lack
    leading dimensions, or have a static size of 1.

    ```mlir
    %loss = softmax.bce_with_logits %x, %y pos_weight %w
        : tensor<?x80xf16>, tensor<?x80xf16>, tensor<80xf32> -> tensor<f32>
    ```
  }];
}

def Softmax_BceWithLogitsBackwardOp : Softmax_BceBase<"bce_with_logits_backward",
    (ins Softmax_FloatTensor:$grad), " `,` $grad"> {
  let summary = "The gradient of bce_with_logits for its logits";
  let description = [{
    `grad * weight * ((1 - y) * sigmoid(x) - pos_weight * y * sigmoid(-x))`, over
    the number of elements for a mean. `grad` has the shape of the loss.

    ```mlir
    %dx = softmax.bce_with_logits_backward %x, %y, %dloss reduction none
        : tensor<64xf32>, tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
    ```
  }];
}

def Softmax_EntropyOp : Softmax_NamedOp<"entropy", "$input custom<Axes>($axes)"> {
  let summary = "The entropy of softmax";
  let description = [{
    `-sum_i p_i * log(p_i)` per row, for `p = softmax(x)`, with `0 * log(0) = 0`.
    It is NaN where softmax is, and 0 for an empty row.

    ```mlir
    %h = softmax.entropy %x axis 1 : tensor<?x50257xbf16> -> tensor<?xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_EntropyBackwardOp : Softmax_NamedOp<"entropy_backward",
    "$input `,` $grad custom<Axes>($axes)"> {
  let summary = "The gradient of entropy";
  let description = [{
    `dx_i = -p_i * (log(p_i) + entropy) * dy`, with `dy` per row. It is 0 where
    `p_i` is.

    ```mlir
    %dx = softmax.entropy_backward %x, %dh axis 1
        : tensor<8x64xf32>, tensor<8xf32> -> tensor<8x64xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input, Softmax_FloatTensor:$grad),
                       axesArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_KlDivergenceOp : Softmax_NamedOp<"kl_divergence", "$p `,` $q custom<Axes>($axes)"> {
  let summary = "The Kullback-Leibler divergence between two sets of logits";
  let description = [{
    `sum_i P_i * (log(P_i) - log(Q_i))` per row, for `P = softmax(p)` and
    `Q = softmax(q)` of one shape. A term with `P_i = 0` is 0; any other with
    `Q_i = 0` is `+inf`. It is NaN where either softmax is, and 0 for an empty row.

    ```mlir
    %kl = softmax.kl_divergence %teacher, %student axis 1
        : tensor<?x50257xbf16>, tensor<?x50257xbf16> -> tensor<?xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$p, Softmax_FloatTensor:$q), axesArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_KlDivergenceBackwardOp : Softmax_NamedOp<"kl_divergence_backward",
    "$p `,` $q `,` $grad custom<Axes>($axes)"> {
  let summary = "The gradients of kl_divergence";
  let description = [{
    `dp_i = P_i * (log(P_i) - log(Q_i) - kl) * dy`, which is 0 where `P_i` is,
    and `dq_i = (Q_i - P_i) * dy`, with `dy` per row. A result that is not used
    is not computed.

    ```mlir
    %dp, %dq = softmax.kl_divergence_backward %p, %q, %dkl axis 1
        : tensor<8x64xf32>, tensor<8x64xf32>, tensor<8xf32>
        -> tensor<8x64xf32>, tensor<8x64xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$p, Softmax_FloatTensor:$q,
                            Softmax_FloatTensor:$grad), axesArguments);
  let results = (outs Softmax_FloatTensor:$p_gradient, Softmax_FloatTensor:$q_gradient);
}

#endif // SOFTMAX_DIALECT_LOSSOPS_TD
