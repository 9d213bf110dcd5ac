#ifndef SOFTMAX_DIALECT_LINEAROPS_TD
#define SOFTMAX_DIALECT_LINEAROPS_TD

include "softmax/Dialect/LossOps.td"

def Softmax_LinearCrossEntropyOp : Softmax_NamedOp<"linear_cross_entropy", [{
    $input `,` $weight `,` $target
    oilist(`bias` $bias | `class_weight` $class_weight | `ignore_index` $ignore_index
         | `label_smoothing` `` custom<Number>($label_smoothing)
         | `softcap` `` custom<Number>($softcap) | `z_loss` `` custom<Number>($z_loss)
         | `reduction` $reduction) }], [AttrSizedOperandSegments]> {
  let summary = "Cross-entropy of an output layer, whose logits are never all stored";
  let description = [{
    `softmax.cross_entropy` along the words of the logits `input @ weight^T + bias`,
    with `class_weight` as its `weight`. With `softcap`, the logits become
    `softcap * tanh(logits / softcap)`. The loss of each token that is not ignored
    gains `z_loss * logsumexp(logits)^2`.

    (H1) `input` has shape `tokens x depth`, and `weight` has `words x depth`.
    `bias` and `class_weight` have a value for each word.
    (H2) `target` has a label for each token, or a probability for each logit.
    (H3) `softcap` is positive and finite. `z_loss` is finite and not negative.

    ```mlir
    %loss = softmax.linear_cross_entropy %hidden, %weight, %labels softcap 30.0
        : tensor<?x896xbf16>, tensor<151936x896xbf16>, tensor<?xi64> -> tensor<f32>
    ```
  }];
  let arguments = !con(
    (ins Softmax_FloatTensor:$input, Softmax_FloatTensor:$weight, Softmax_TargetTensor:$target,
         Optional<Softmax_FloatTensor>:$bias, Optional<Softmax_FloatTensor>:$class_weight,
         OptionalAttr<I64Attr>:$ignore_index, OptionalAttr<F64Attr>:$label_smoothing,
         OptionalAttr<F64Attr>:$softcap, OptionalAttr<F64Attr>:$z_loss),
    reductionArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_LinearLogProbsOp : Softmax_NamedOp<"linear_log_probs", [{
    $input `,` $weight `,` $target
    oilist(`bias` $bias | `ignore_index` $ignore_index | `softcap` `` custom<Number>($softcap)
         | `temperature` `` custom<Number>($temperature)) }]> {
  let summary = "Each token's log-probability of its label, and its entropy";
  let description = [{
    Of the softmax of the logits of `softmax.linear_cross_entropy`, once they are
    capped and divided by `temperature`. Both are 0 for a token whose label is
    `ignore_index`, by default -100. Any other label that is no word is an error.

    (H4) `temperature` is positive and finite.

    ```mlir
    %log_probs, %entropy = softmax.linear_log_probs %hidden, %weight, %labels temperature 0.7
        : tensor<?x64xbf16>, tensor<?x64xbf16>, tensor<?xi64> -> tensor<?xf32>, tensor<?xf32>
    ```
  }];
  let arguments = (ins
    Softmax_FloatTensor:$input, Softmax_FloatTensor:$weight, Softmax_IndexTensor:$target,
    Optional<Softmax_FloatTensor>:$bias, OptionalAttr<I64Attr>:$ignore_index,
    OptionalAttr<F64Attr>:$softcap, OptionalAttr<F64Attr>:$temperature);
  let results = (outs Softmax_FloatTensor:$log_probs, Softmax_FloatTensor:$entropy);
}

#endif // SOFTMAX_DIALECT_LINEAROPS_TD
