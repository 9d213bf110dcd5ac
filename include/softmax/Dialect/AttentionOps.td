#ifndef SOFTMAX_DIALECT_ATTENTIONOPS_TD
#define SOFTMAX_DIALECT_ATTENTIONOPS_TD

include "softmax/Dialect/NamedOpBase.td"

def Softmax_AttentionOp : Softmax_NamedOp<"attention", [{
    $query `,` $key `,` $value
    oilist(`mask` $mask | `bias` $bias | `lengths` $lengths
         | `scale` `` custom<Number>($scale) | `causal` $causal
         | `window_left` $window_left | `window_right` $window_right
         | `bottom_right` $bottom_right) }], [AttrSizedOperandSegments]> {
  let summary = "softmax(scale * query . key + bias) . value, without the matrix of scores";
  let description = [{
    `query` is `[..., H, M, D]`, `key` is `[..., G, N, D]` and `value` is
    `[..., G, N, E]`. The result is `[..., H, M, E]`, and the optional second result,
    the logsumexp of each row of scores, is `[..., H, M]`. Query head `h` reads key
    head `h / (H / G)`. `scale` defaults to `1 / sqrt(D)`, and may be 0 or negative.

    Query `i` sees key `j` unless one of these hides it, where `p` is `i`, or with
    `bottom_right` `i + length - M`:

    | Option | Hides the key where |
    |---|---|
    | `mask` | it is false |
    | `lengths` | `j >= length`. A length is clamped to `[0, N]`, and is `N` by default |
    | `causal` | `j > p` |
    | `window_left w` | `j < p - w` |
    | `window_right w` | `j > p + w` |

    A query that sees no key, or only scores of `-inf`, gives zeros and a logsumexp
    of `-inf`. A finite bias is only a number. Keys and values past the length are
    never read. A NaN in another hidden value may or may not show.

    (N1) The three tensors have one rank, of at least 2; at rank 2 there are no
    heads. `G` divides `H`. Any other leading size of `key` and `value` is that of
    `query`, or a static 1.
    (N2) `D` and `E` are static, from 1 to 256.
    (N3) `mask` and `bias` broadcast to `[..., H, M, N]` as in NumPy.
    (N4) `lengths` has the first few of the query's sizes `[..., H]`, or rank 0.
    (N5) `scale` is finite, and a window is not negative.

    ```mlir
    %o = softmax.attention %q, %k, %v causal
        : tensor<4x32x?x128xbf16>, tensor<4x8x?x128xbf16>, tensor<4x8x?x128xbf16>
        -> tensor<4x32x?x128xbf16>
    ```
  }];
  let arguments = (ins
    Softmax_FloatTensor:$query, Softmax_FloatTensor:$key, Softmax_FloatTensor:$value,
    Optional<RankedTensorOf<[I1]>>:$mask, Optional<Softmax_FloatTensor>:$bias,
    Optional<Softmax_IndexTensor>:$lengths, OptionalAttr<F64Attr>:$scale,
    UnitAttr:$causal, OptionalAttr<I64Attr>:$window_left,
    OptionalAttr<I64Attr>:$window_right, UnitAttr:$bottom_right);
  let results = (outs Softmax_FloatTensor:$result,
                      Optional<Softmax_FloatTensor>:$logsumexp);
}

#endif // SOFTMAX_DIALECT_ATTENTIONOPS_TD
