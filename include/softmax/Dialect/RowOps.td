#ifndef SOFTMAX_DIALECT_ROWOPS_TD
#define SOFTMAX_DIALECT_ROWOPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "softmax/Dialect/ScheduleAttr.td"

defvar rowElements = [F16, BF16, F32, F64, I1, I8, I16, I32, I64];
def Softmax_RowOperand
    : AnyTypeOf<[RankedTensorOf<rowElements>, MemRefOf<rowElements>],
                "ranked tensor or memref of f16, bf16, f32, f64 or integers up to i64">;
def Softmax_Accumulator : AnyTypeOf<[F32, F64], "f32 or f64">;

def Softmax_RowsOp : Softmax_Op<"rows", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A row program: scalar code for one element, with reductions along the row";
  let description = [{
    The op ranges over a domain. The dimensions in `axes` are *reduced*. Those in
    `side` number several values of one row or element: its top k, the terms of a
    dot product, the features of a weighted sum. The others tell rows apart. The
    body receives one element of each input and yields one of each output. Outputs
    are never read.

    Each operand has a map from the domain to its own dimensions. Without
    `maps`, the domain has the largest rank among the operands; an operand of
    that rank spans it, one with a dimension for each row dimension spans those,
    and a rank-0 operand is the same everywhere. `side` needs `maps`.

    (R1) There is one map per operand, all over one domain.
    (R2) A map has one result per dimension of its operand: a dimension of the
    domain, used once, or 0 where the operand has size 1.
    (R3) Every dimension of the domain is spanned by an operand, and the operands
    agree on its size.
    (R4) `axes` are increasing dimensions of the domain.
    (R5) There is at least one output. Each spans every row dimension, all or none
    of the reduced dimensions, and any side dimensions.
    (R6) The operands are all tensors or all memrefs.
    (R7) The body's arguments have the inputs' element types.
    (R8) The body holds scalar `arith`, `math` and `softmax` ops only.
    (R9) The body yields the outputs' element types.
    (R10) A yielded value varies along no dimension that its output lacks.
    (R11) The side dimensions differ from each other, and are not reduced.
    (R12) A rate, a gather's position, a threshold's count or share, and a choice's
    bits do not vary along the row.

    Every such program runs on every device. One that has one of four forms
    becomes a fused kernel; any other takes the *plain schedule*, which stores each
    reduction and dot product, for a chunk of rows at a time. The form of *rows*:

    (F1) There is at most one side dimension, with a static size from 1 to 64. A
    program with one `softmax.largest` may have up to 1024.
    (F2) No operand spans both it and a reduced dimension.
    (F3) There is no `softmax.dot`, and no operand of a reduction varies along the
    side.

    The form of *attention*, whose row runs along the keys:

    (A1) There is one axis, and `side [depth, features]` with static sizes from 1
    to 256.
    (A2) Each output spans the row dimensions, alone or with `features`.
    (A3) The body holds one `softmax.dot`, along `depth`, and no other op uses a
    value that varies along that. Its operands are inputs that span `depth` and not
    `features`, of which only the second spans the axis. The reductions are `max`,
    `sum`, `online_sum` and `online_moment`.
    (A4) One input, the *values*, spans both the axis and `features`. What varies
    along both is a multiple of it, made by `extf`, `negf`, `mulf`, `divf` and
    `select` with 0, and is used by nothing else than these, `softmax.sum` and the
    weight of `softmax.online_sum`. No other operand of a reduction varies along
    `features`.

    In attention, a value whose factor is 0 may or may not be read, so a NaN there
    may or may not show. Keys past a bound that all queries share are never read.

    The *tiled* form is that of attention's gradients. Two dimensions of the domain
    number the *lines* and the *columns* of a matrix of scores, and the lines are not
    reduced:

    (B1) The side dimensions have static sizes from 1 to 256. There is a
    `softmax.dot`. Each takes two inputs that span no other side dimension than its
    own, one along the lines and one along the columns.
    (B2) The only reduction is `softmax.sum`, of what depends on no other. Each
    output depends on at most one sum.
    (B3) A sum whose operand varies along a side is of a *weight*, which does not,
    times an input along the columns and that side. The columns are then reduced.
    Nothing else varies along both a side and a reduced dimension.
    (B4) No output spans a reduced dimension. One that spans the columns spans no side.

    Tensor cores take such a program only if each weight has a `softmax.storage`
    rounding to the inputs' 16-bit type.

    The *deep* form, which only a GPU fuses, is a matrix product of any depth with all
    else as its epilogue:

    (E1) The domain has lines, columns and one side dimension, and only the columns may
    be reduced. The one `softmax.dot` takes two matrices, and nothing else varies along
    the side.
    (E2) The reductions are maxima, sums and gathers that one sweep can find.
    (E3) No element of an output needs a reduction, except through one `arith.select`
    per line whose first choice does not. Lines that take the other are computed twice.

    `schedule` lists ways to run on a GPU. A launch takes the first that applies.
    `#softmax.schedule` needs the form of rows, and `#softmax.tiles` that of attention.
    A program *selects* if it has a threshold, a choice or more than 64 places of a
    ranking. It then takes no schedule, and its rows have at most 2^24 elements.

    ```mlir
    %y = softmax.rows axis 1 ins(%x : tensor<4x?xf32>) outs(%init : tensor<4x?xf32>) {
    ^bb0(%s: f32):
      %e = math.exp %s : f32
      %l = softmax.sum %e : f32
      %p = arith.divf %e, %l : f32
      softmax.yield %p : f32
    }
    ```
  }];
  let arguments = (ins
    Variadic<Softmax_RowOperand>:$inputs,
    Variadic<Softmax_RowOperand>:$outputs,
    DenseI64ArrayAttr:$axes,
    DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$side,
    AffineMapArrayAttr:$maps,
    OptionalAttr<Softmax_ScheduleArrayAttr>:$schedules
  );
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    // Leaves a body that has its arguments and no ops.
    OpBuilder<(ins "ValueRange":$inputs, "ValueRange":$outputs,
                   "ArrayRef<int64_t>":$axes, "ArrayRef<AffineMap>":$maps,
                   CArg<"ArrayRef<int64_t>", "{}">:$side)>
  ];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }

    unsigned getDomainRank() { return getMap(0).getNumDims(); }
    /// The map of an operand. Inputs are numbered first.
    AffineMap getMap(unsigned operand) {
      return cast<AffineMapAttr>(getMaps()[operand]).getValue();
    }
    /// The dimension of `operand` that runs along `dim` of the domain, if any.
    std::optional<unsigned> getOperandDim(unsigned operand, unsigned dim);
    /// The first operand that spans `dim` of the domain, and its own dimension.
    std::pair<unsigned, unsigned> findOperandDim(unsigned dim);
    /// The dimensions of the domain that `operand` spans.
    DimSet getSpan(unsigned operand);
    DimSet getReducedDims();
    DimSet getSideDims();
    DimSet getRowDims() { return ~(getReducedDims() | getSideDims()); }
    /// Whether `operand` has an element for each element of each row.
    bool spansRows(unsigned operand) { return getSpan(operand) == ~getSideDims(); }
    /// Whether the program has two side dimensions. That tells the two forms of
    /// Forms.h apart, and says nothing of a program that has neither.
    bool contracts() { return getSide().size() == 2; }
    /// Whether the body holds a `softmax.check_index`.
    bool hasChecks();
    bool selects();
    /// The size of the last side dimension, or 1 without one.
    int64_t getSideSize() {
      return getSide().empty() ? 1 : getStaticDomain()[getSide().back()];
    }
    /// The domain's sizes, dynamic where no operand has a static one.
    SmallVector<int64_t> getStaticDomain();
    /// How many places along the side `operand` has.
    int64_t getSideSize(unsigned operand) {
      return getSpan(operand).anyCommon(getSideDims()) ? getSideSize() : 1;
    }
    /// The number of rows, and their length. Dynamic also if it overflows.
    int64_t getStaticRows();
    int64_t getStaticWidth();
    ValueRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

class Softmax_BodyOp<string mnemonic, list<Trait> traits = []>
    : Softmax_Op<mnemonic, traits # [Pure, HasParent<"RowsOp">]>;

def Softmax_YieldOp : Softmax_BodyOp<"yield", [ReturnLike, Terminator]> {
  let summary = "Gives one element of each output of a row program";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

class Softmax_DomainOp<string mnemonic> : Softmax_BodyOp<mnemonic> {
  let arguments = (ins I64Attr:$dim);
  let results = (outs Index:$result);
  let assemblyFormat = "$dim attr-dict";
  let hasVerifier = 1;
}

def Softmax_IndexOp : Softmax_DomainOp<"index"> {
  let summary = "The element's position along a dimension of the domain";
  let description = [{ (D1) `dim` is a dimension of the domain. }];
}

def Softmax_SizeOp : Softmax_DomainOp<"size"> {
  let summary = "The size of a dimension of the domain";
  let description = [{ (D1) `dim` is a dimension of the domain. }];
}

def Softmax_Reduction : NativeOpTrait<"Reduction"> {
  let cppNamespace = "::mlir::softmax";
}

class Softmax_ReductionOp<string mnemonic>
    : Softmax_BodyOp<mnemonic, [Softmax_Reduction, SameOperandsAndResultType]>;

class Softmax_PlainReductionOp<string mnemonic> : Softmax_ReductionOp<mnemonic> {
  let arguments = (ins Softmax_Accumulator:$value);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Softmax_MaxOp : Softmax_PlainReductionOp<"max"> {
  let summary = "The maximum of a value over the row";
  let description = [{ NaN if any element is NaN, and `-inf` for an empty row. }];
}

def Softmax_SumOp : Softmax_PlainReductionOp<"sum"> {
  let summary = "The sum of a value over the row";
  let description = [{
    Summed in blocks, in an order that the schedule fixes. An empty row gives 0.
  }];
}

def Softmax_PivotOp : Softmax_BodyOp<"pivot", [SameOperandsAndResultType]> {
  let summary = "A row's maximum, clamped below at the lowest finite value";
  let description = [{
    A score of `-inf` less its pivot is `-inf`, even in a row of nothing else.

    (P1) `max` comes from `softmax.max`, or is the first result of
    `softmax.online_sum`.

    ```mlir
    %p = softmax.pivot %m : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$max);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "$max attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Softmax_ShiftOp : Softmax_BodyOp<"shift", [SameOperandsAndResultType]> {
  let summary = "A score less its row's maximum, which is at most 0";
  let description = [{
    `rate * (score - pivot)`, and 0 wherever the two are equal. The rate is 1 by
    default, and may be `+inf`. Later passes fuse, keep and approximate the
    exponential of this op and of no other. They also find it where it is written
    with `arith` ops.

    (P2) `pivot` is the maximum of `score`, or the `softmax.pivot` of that.
    (P3) The rate is above 0. The verifier checks a constant.

    ```mlir
    %d = softmax.shift %s, %p rate %c : f32
    %e = math.exp %d : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$score, Softmax_Accumulator:$pivot,
                       Optional<Softmax_Accumulator>:$rate);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "$score `,` $pivot (`rate` $rate^)? attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    /// The maximum that `pivot` is or clamps, if that is one of `score`.
    static Value findMax(Value score, Value pivot);
    /// The value whose row maximum `max` is, or null.
    static Value findScore(Value max);
  }];
  let hasVerifier = 1;
}

def Softmax_HeadroomOp : Softmax_BodyOp<"headroom"> {
  let summary = "The power of two that keeps a sum of values in range";
  let description = [{
    `2^-(n + 2)`, where `length` has `n` bits, or with `inverse` its reciprocal.

    As written, probabilities add up to 1 before they meet the values. An online
    sum takes exponentials that may each be near 1, and would overflow on values
    whose mean does not. So its weight has this factor last, and its quotient by
    the normalizer has the inverse. A generator may move the factor into the
    exponential. Two bits are for a pivot that lags behind its maximum.

    ```mlir
    %h = softmax.headroom %keys : f32
    ```
  }];
  let arguments = (ins Index:$length, UnitAttr:$inverse);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "(`inverse` $inverse^)? $length attr-dict `:` type($result)";
}

def Softmax_RandomKeyOp : Softmax_BodyOp<"random_key"> {
  let summary = "The key of one stream of random bits";
  let description = [{
    The first two words of Philox4x32-10, low word first, with `seed` as its key
    and `stream` as the first half of a counter whose second half is 0.

    ```mlir
    %key = softmax.random_key %seed, %head
    ```
  }];
  let arguments = (ins I64:$seed, Index:$stream);
  let results = (outs I64:$key);
  let assemblyFormat = "$seed `,` $stream attr-dict";
}

def Softmax_RandomBitsOp : Softmax_BodyOp<"random_bits"> {
  let summary = "32 random bits for one place in a matrix";
  let description = [{
    A function of its operands alone, so every schedule and a backward pass see
    the same bits. With `low` and `high` as the words of `key`, in 32-bit
    arithmetic:

    ```
    x = row * 0x9E3779B1 + column * 0x9C2AA27B + low
    x = (x ^ x >> 16 ^ high) * 0x7FEB352D
    x = (x ^ x >> 15) * 0x846CA68B
    ```

    The high bits are the best, so compare the result with a threshold. Two places
    share their bits only if they are at least 60000 rows or columns apart.

    ```mlir
    %bits = softmax.random_bits %key at %i, %j
    %is_kept = arith.cmpi uge, %bits, %threshold : i32
    ```
  }];
  let arguments = (ins I64:$key, Index:$row, Index:$column);
  let results = (outs I32:$bits);
  let assemblyFormat = "$key `at` $row `,` $column attr-dict";
}

def Softmax_OnlineSumOp : Softmax_BodyOp<"online_sum", [
    Softmax_Reduction, SameOperandsAndResultType, AttrSizedOperandSegments]> {
  let summary = "A row's maximum and its shifted exponential sum, in one sweep";
  let description = [{
    `max` is the `softmax.max` of `score`. With the *pivot* `p`, which is `max`
    clamped below at the lowest finite value,
    `sum = sum_i weight_i * exp(rate * (score_i - p))`. The weight and the rate
    default to 1. The rate must be above 0. It may be `+inf`: the exponent is 0
    wherever `score_i = p`.

    Partial states `(max, sum)` merge by moving both sums to the larger pivot and
    adding, so a row can be split in any way. Ops with one score share a pivot.

    An empty row, or one of `-inf`, gives `(-inf, 0)`. A NaN or `+inf` makes
    `sum` NaN.

    ```mlir
    %m, %l = softmax.online_sum %s : f32
    %n, %a = softmax.online_sum %s rate %c weight %w : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$score,
                       Optional<Softmax_Accumulator>:$rate,
                       Optional<Softmax_Accumulator>:$weight);
  let results = (outs Softmax_Accumulator:$max, Softmax_Accumulator:$sum);
  let assemblyFormat = [{
    $score (`rate` $rate^)? (`weight` $weight^)? attr-dict `:` type($sum)
  }];
}

def Softmax_OnlineMomentOp : Softmax_BodyOp<"online_moment", [
    Softmax_Reduction, AttrSizedOperandSegments]> {
  let summary = "A sum with shifted scores as factors, in the sweep that finds their maxima";
  let description = [{
    The sum over the row of `weight * exp(rate * (score - p)) * (t - q) * ...`,
    with one `t - q` for each of `factors`. `p` is the pivot of `score`, as in
    `softmax.online_sum`, and each `q` that of its `t`. Without a score there is
    no exponential. A term is 0 where `mask` is false or its exponential is 0.

    (M1) There are 1 to 3 factors. All operands but the mask have the result's type.
    (M2) A rate needs a score.

    ```mlir
    %entropy_part = softmax.online_moment of %s score %s : f32
    ```
  }];
  let arguments = (ins Variadic<Softmax_Accumulator>:$factors,
                       Optional<Softmax_Accumulator>:$score,
                       Optional<Softmax_Accumulator>:$rate,
                       Optional<Softmax_Accumulator>:$weight, Optional<I1>:$mask);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = [{
    `of` $factors (`score` $score^)? (`rate` $rate^)? (`weight` $weight^)?
    (`mask` $mask^)? attr-dict `:` type($result)
    `` custom<SameTypes>(ref(type($result)), ref($factors), type($factors), ref($score),
                      type($score), ref($rate), type($rate), ref($weight), type($weight))
  }];
  let hasVerifier = 1;
}

def Softmax_GatherOp : Softmax_BodyOp<"gather", [
    Softmax_Reduction, AllTypesMatch<["value", "result"]>]> {
  let summary = "A value at one position of the row";
  let description = [{
    Positions count the row's elements from 0, with the last axis fastest. One
    outside the row gives NaN, and nothing is read there. That is no error, since
    a row may be ignored or its label be in another shard: `softmax.check_index`
    says where it is one.

    ```mlir
    %logit = softmax.gather %s at %label : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$value, Index:$position);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "$value `at` $position attr-dict `:` type($result)";
}

def Softmax_CheckIndexOp : Softmax_Op<"check_index", [
    HasParent<"RowsOp">, AttrSizedOperandSegments, MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call if a row's label or index is out of range";
  let description = [{
    It is an error unless `low <= index < high`, as signed numbers, or `unless`
    holds. `low` is 0 by default. The message has `what`, the index and the range.
    Without an index only `unless` counts, and `what` is the whole message.
    It takes no sweep, and is tested once per row, or per place along the side.
    Rows of no elements are tested too.

    A check changes no value, and stays for as long as any result of its program
    is used. On the CPU the call still writes its results, and then fails. On a
    GPU the check is a device-side assertion.

    (I1) No operand varies along the row.
    (I2) The program has the form of rows.
    (I3) `what` is printable ASCII, and not empty.
    (I4) It has an index and `high`, or else only `unless`.

    ```mlir
    softmax.check_index "label" %label below %classes unless %ignored
    softmax.check_index "index" %i from %minus_n below %n
    softmax.check_index "the row is empty" unless %has_elements
    ```
  }];
  let arguments = (ins StrAttr:$what, Optional<Index>:$index, Optional<Index>:$low,
                       Optional<Index>:$high, Optional<I1>:$unless);
  let builders = [OpBuilder<(ins "StringRef":$message, "Value":$unless), [{
    build($_builder, $_state, message, Value(), Value(), Value(), unless);
  }]>];
  let assemblyFormat = [{
    $what ($index^)? (`from` $low^)? (`below` $high^)? (`unless` $unless^)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// What a failure says before the numbers.
    std::string getMessage() {
      return (getWhat() + (getIndex() ? " out of range" : "")).str();
    }
  }];
  let hasVerifier = 1;
}

def Softmax_LargestOp : Softmax_BodyOp<"largest", [
    Softmax_Reduction, AllTypesMatch<["value", "result"]>]> {
  let summary = "The largest values of the row and their positions, along the side";
  let description = [{
    At place `j` of the side dimension `dim`, the results are the value of rank
    `j` in the row, and its position. Ties go to the lower position, -0 counts
    as 0 and NaN as the largest.

    (D2) `dim` is the side dimension.
    (D3) The program has the form of rows. A row is no shorter than the side
    dimension, and no longer than 2^32.

    ```mlir
    %top, %position = softmax.largest %s dim 2 : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$value, I64Attr:$dim);
  let results = (outs Softmax_Accumulator:$result, Index:$position);
  let assemblyFormat = "$value `dim` $dim attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Softmax_ThresholdOp : Softmax_BodyOp<"threshold", [
    Softmax_Reduction, AttrSizedOperandSegments, AllTypesMatch<["value", "result"]>,
    OptionalTypesMatchWith<"the weight has the value's type", "result", "weight", "$_self">,
    OptionalTypesMatchWith<"the share has the value's type", "result", "share", "$_self">]> {
  let summary = "The element at which the largest ones reach a count, or a share of the weight";
  let description = [{
    In the order of `softmax.largest`, the value and the position of element number
    `count`, from 1. Or those of the first element at which the running sum of `weight`
    is above 0 and at least `share` of its total. A count below 1 is 1.

    Weights are clamped to [0, 1], with NaN as 0, and rounded down to multiples of
    2^-38. So their sums are exact, and no result depends on how a row is split.

    Nothing is cut off unless the count is below the row's length `n`, or else the
    share is below 1 and the total above 0. The results are then `-inf` and `n`.

    (D7) The program has the form of rows. A row has at most 2^24 elements.
    (D8) There is either a count, or a weight and a share.

    ```mlir
    %kth, %at = softmax.threshold %s count %k : f32
    %last, %where = softmax.threshold %s weight %e share %p : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$value, Optional<Index>:$count,
                       Optional<Softmax_Accumulator>:$weight,
                       Optional<Softmax_Accumulator>:$share);
  let results = (outs Softmax_Accumulator:$result, Index:$position);
  let assemblyFormat = [{
    $value (`count` $count^)? (`weight` $weight^)? (`share` $share^)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Softmax_ChoiceOp : Softmax_BodyOp<"choice", [Softmax_Reduction]> {
  let summary = "A position of the row, with a chance in proportion to its weight";
  let description = [{
    The first position at which the running sum of `weight` passes `bits / 2^64` of
    its total, with `bits` unsigned. Weights count as for `softmax.threshold`, and one
    of 0 is never chosen. If all are 0, the result is -1. (D7) holds.

    ```mlir
    %bits = softmax.random_key %seed, %step
    %token = softmax.choice %e by %bits : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$weight, I64:$bits);
  let results = (outs Index:$position);
  let assemblyFormat = "$weight `by` $bits attr-dict `:` type($weight)";
  let hasVerifier = 1;
}

def Softmax_SurveyOp : Softmax_BodyOp<"survey", [Softmax_Reduction]> {
  let summary = "Where a mask leaves keys visible, and where it has to be read";
  let description = [{
    The row has `size` elements, at most 2^30, and is cut into up to 64 *segments*.
    Their length is the least power of two, from 128 up, with which that is enough.

    Every element that is `visible` lies from `begin` up to `end`, and its segment
    has its bit set in `live`. Every element in that range that is not `plain` has
    its segment's bit set in `rough`. A plain element must be visible. The range may
    be wider, and more bits may be set, than that needs.

    (D6) The program has the form of rows.

    ```mlir
    %begin, %end, %live, %rough = softmax.survey %visible, %plain of %size
    ```
  }];
  let arguments = (ins I1:$visible, I1:$plain, Index:$size);
  let results = (outs I32:$begin, I32:$end, I64:$live, I64:$rough);
  let assemblyFormat = "$visible `,` $plain `of` $size attr-dict";
}

def Softmax_NeedsMaskOp : Softmax_BodyOp<"needs_mask"> {
  let summary = "Passes the segments of a survey on to a generator";
  let description = [{
    True. But it promises that the program's results stay the same if it gives false
    where the segment of `key` has no bit in `rough`, and if the elements whose segment
    has no bit in `live` are left out. `key` is a `softmax.index`, and the segments are
    those that `softmax.survey` has for its dimension.

    ```mlir
    %needed = softmax.needs_mask %live, %rough at %key
    ```
  }];
  let arguments = (ins I64:$live, I64:$rough, Index:$key);
  let results = (outs I1:$result);
  let assemblyFormat = "$live `,` $rough `at` $key attr-dict";
}

def Softmax_SideSumOp : Softmax_BodyOp<"side_sum", [SameOperandsAndResultType]> {
  let summary = "The sum of a value over a side dimension";
  let description = [{
    It takes no sweep, and its result may vary along the row.

    (D2) `dim` is a side dimension.

    ```mlir
    %total = softmax.side_sum %t dim 2 : f32
    ```
  }];
  let arguments = (ins Softmax_Accumulator:$value, I64Attr:$dim);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = "$value `dim` $dim attr-dict `:` type($result)";
  let hasVerifier = 1;
}

// Not Pure: (A3) needs the op even where folding has left its result unused.
def Softmax_DotOp : Softmax_Op<"dot", [HasParent<"RowsOp">]> {
  let summary = "The sum of a product along a side dimension";
  let description = [{
    The products and their sum are taken in the result's type, in any order. It
    takes no sweep. A body may hold any number.

    (D4) `dim` is a side dimension, by default the first.
    (D5) The result is no narrower than the operands.

    ```mlir
    %s = softmax.dot %q, %k : bf16, bf16 -> f32
    %dp = softmax.dot %do, %v dim 3 : bf16, bf16 -> f32
    ```
  }];
  let arguments = (ins Softmax_Float:$query, Softmax_Float:$key, OptionalAttr<I64Attr>:$dim);
  let results = (outs Softmax_Accumulator:$result);
  let assemblyFormat = [{
    $query `,` $key (`dim` $dim^)? attr-dict `:` type($query) `,` type($key) `->` type($result)
  }];
  let builders = [OpBuilder<(ins "Type":$type, "Value":$query, "Value":$key), [{
    build($_builder, $_state, type, query, key, IntegerAttr());
  }]>];
  let extraClassDeclaration = [{ int64_t getContractedDim(); }];
  let hasVerifier = 1;
}

#endif // SOFTMAX_DIALECT_ROWOPS_TD
