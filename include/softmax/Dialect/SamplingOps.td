#ifndef SOFTMAX_DIALECT_SAMPLINGOPS_TD
#define SOFTMAX_DIALECT_SAMPLINGOPS_TD

include "softmax/Dialect/NamedOpBase.td"

defvar cutArguments = (ins
  Optional<Softmax_FloatTensor>:$temperature, Optional<Softmax_IndexTensor>:$top_k,
  Optional<Softmax_FloatTensor>:$top_p, Optional<Softmax_FloatTensor>:$min_p);
defvar cutFormat = "(`temperature` $temperature^)? (`top_k` $top_k^)? " #
                   "(`top_p` $top_p^)? (`min_p` $min_p^)?";

def Softmax_FilteredSoftmaxOp : Softmax_NamedOp<"filtered_softmax",
    !strconcat("$input custom<Axes>($axes) ", cutFormat), [AttrSizedOperandSegments]> {
  let summary = "The softmax of the tokens that top-k, top-p and min-p keep";
  let description = [{
    Tokens are ordered by their logits, and ties by the lower index. The
    probabilities are those of `softmax(x / temperature)`. In this order:

    - `top_k` keeps the first `k`. 0 and -1 keep all.
    - `top_p` keeps the fewest first ones that have this share of what is left,
      and at least one. A share within `2^-22` below it counts.
    - `min_p` keeps those with at least this fraction of the first one's probability.

    The others get 0. A temperature of 0 keeps the first token alone. A row with
    NaN, with `+inf` or with nothing but `-inf` gives NaN.

    (G1) There is one axis, of at most 2^24 elements.
    (G2) Each setting has rank 0, or a value per row.
    (G3) At run time, it is an error unless `temperature >= 0`, `top_k >= -1`, and
    `top_p` and `min_p` are in [0, 1].

    ```mlir
    %p = softmax.filtered_softmax %x axis 1 top_k %k
        : tensor<?x50257xbf16>, tensor<?xi32> -> tensor<?x50257xf32>
    ```
  }];
  let arguments = !con((ins Softmax_FloatTensor:$input), axesArguments, cutArguments);
  let results = (outs Softmax_FloatTensor:$result);
}

def Softmax_SampleOp : Softmax_NamedOp<"sample",
    !strconcat("$input custom<Axes>($axes) `seed` $seed (`offset` $offset^)? ", cutFormat),
    [AttrSizedOperandSegments]> {
  let summary = "Draws a token from each row of `softmax.filtered_softmax`";
  let description = [{
    It is the `softmax.choice` for the bits `softmax.random_key(seed, offset)`, with
    an offset of 0 by default. If neither has a value per row, row number `r` has the
    seed `seed + r * 0x9E3779B97F4A7C15`. The second result is the logarithm of the
    probability that the token was drawn with.

    (G1) to (G3) hold, and (G2) also for `seed` and `offset`.
    (G4) At run time, a row with NaN, with `+inf` or with nothing but `-inf` is an
    error. Its token is 0.

    ```mlir
    %token = softmax.sample %x axis 1 seed %seed temperature %t top_p %p
        : tensor<?x50257xbf16>, tensor<i64>, tensor<?xf32>, tensor<f32> -> tensor<?xi64>
    ```
  }];
  let arguments = !con(
    (ins Softmax_FloatTensor:$input), axesArguments,
    (ins Softmax_IndexTensor:$seed, Optional<Softmax_IndexTensor>:$offset), cutArguments);
  let results = (outs Softmax_IndexTensor:$token, Optional<Softmax_FloatTensor>:$log_prob);
  let extraClassDeclaration = [{
    /// Whether the seed or the offset has a value per row.
    bool hasOwnStreams() {
      return getSeed().getType().getRank() || (getOffset() && getOffset().getType().getRank());
    }
  }];
}

#endif // SOFTMAX_DIALECT_SAMPLINGOPS_TD
