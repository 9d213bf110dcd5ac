#include "softmax/Analysis/Tiled.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "softmax/Dialect/TileSchedule.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

/// `roots` and what they are computed from in the body, sources first.
static SmallVector<Value> findSources(RowsOp op, ValueRange roots,
                                      function_ref<bool(Operation *)> stops) {
  DenseSet<Value> needed(llvm::from_range, roots);
  SmallVector<Value> found;
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  for (Operation &inner : llvm::reverse(*op.getBody())) {
    size_t before = found.size();
    llvm::append_range(found,
                       llvm::make_filter_range(inner.getResults(), isNeeded));
    if (found.size() > before && !stops(&inner))
      needed.insert_range(inner.getOperands());
  }
  llvm::append_range(
      found, llvm::make_filter_range(op.getBody()->getArguments(), isNeeded));
  std::reverse(found.begin(), found.end());
  return found;
}

namespace {

class Matcher {
public:
  explicit Matcher(RowsOp op)
      : op(op), variation(op), sides(op.getSideDims()),
        reduced(op.getReducedDims()), sizes(op.getStaticDomain()) {
    tiled.op = op;
  }

  bool findDims();
  bool matchDots();
  bool matchOutput(unsigned number);
  bool fitsSharedMemory() const;

  Tiled tiled;

private:
  std::optional<unsigned> findLongest(const DimSet &dims) const;
  std::optional<Tiled::Matrix> matchMatrix(Value value, unsigned dim);
  std::optional<Tiled::Sum> matchSum(Value result, Value term);

  RowsOp op;
  Variation variation;
  DimSet sides, reduced;
  SmallVector<int64_t> sizes;
};

} // namespace

std::optional<unsigned> Matcher::findLongest(const DimSet &dims) const {
  auto getLength = [&](unsigned dim) {
    return ShapedType::isStatic(sizes[dim]) ? sizes[dim] : INT64_MAX;
  };
  std::optional<unsigned> longest;
  for (unsigned dim : dims.set_bits())
    if (!longest || getLength(*longest) <= getLength(dim))
      longest = dim;
  return longest;
}

bool Matcher::findDims() {
  auto dots = op.getOps<DotOp>();
  if (dots.empty() || llvm::any_of(op.getSide(), [&](int64_t dim) {
        return sizes[dim] < 1 || sizes[dim] > kMaxHeadSize; // (B1)
      }))
    return false;
  DotOp dot = *dots.begin();
  DimSet left = variation.getDims(dot.getQuery()),
         right = variation.getDims(dot.getKey());
  std::optional<unsigned> lines = findLongest(left & ~right & ~sides),
                          columns = findLongest(right & ~left & ~sides);
  if (!lines || !columns)
    return false;
  if (reduced.test(*lines))
    std::swap(lines, columns);
  tiled.type = dot.getType();
  tiled.lineDim = *lines;
  tiled.columnDim = *columns;
  tiled.reducesColumns = reduced.test(*columns);
  DimSet others = (~sides).reset(*lines).reset(*columns);
  for (unsigned dim : others.set_bits())
    (reduced.test(dim) ? tiled.walkDims : tiled.groupDims).push_back(dim);
  return !reduced.test(*lines);
}

std::optional<Tiled::Matrix> Matcher::matchMatrix(Value value, unsigned dim) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != op.getBody())
    return std::nullopt;
  DimSet span = op.getSpan(argument.getArgNumber()), own = span & sides;
  if (own.count() != 1 || !span.test(dim) ||
      span.test(tiled.lineDim + tiled.columnDim - dim))
    return std::nullopt;
  unsigned side = own.find_first();
  return Tiled::Matrix{argument.getArgNumber(), dim, side, sizes[side],
                       value.getType()};
}

/// (B1)
bool Matcher::matchDots() {
  return llvm::all_of(op.getOps<DotOp>(), [&](DotOp dot) {
    bool isSwapped = variation.getDims(dot.getKey()).test(tiled.lineDim);
    auto lines = matchMatrix(dot->getOperand(isSwapped), tiled.lineDim);
    auto columns = matchMatrix(dot->getOperand(!isSwapped), tiled.columnDim);
    if (!lines || !columns || lines->sideDim != dot.getContractedDim() ||
        columns->sideDim != lines->sideDim || dot.getType() != tiled.type)
      return false;
    tiled.dots.push_back({dot, *lines, *columns});
    return true;
  });
}

/// (B3)
std::optional<Tiled::Sum> Matcher::matchSum(Value result, Value term) {
  if (term.getType() != tiled.type || variation.getDepth(term) > 0)
    return std::nullopt;
  if (!variation.variesOnSide(term))
    return Tiled::Sum{result, term};
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (!product || !tiled.reducesColumns)
    return std::nullopt;
  bool isSwapped = variation.variesOnSide(product.getLhs());
  Value weight = product->getOperand(isSwapped),
        factor = product->getOperand(!isSwapped);
  if (auto widened = factor.getDefiningOp<arith::ExtFOp>())
    factor = widened.getIn();
  Tiled::Sum sum{result, weight, matchMatrix(factor, tiled.columnDim)};
  if (!sum.factor || variation.variesOnSide(weight))
    return std::nullopt;
  auto widened = weight.getDefiningOp<arith::ExtFOp>();
  auto rounded =
      widened ? widened.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  sum.isRounded = rounded && rounded->hasAttr(kStorage) &&
                  rounded.getType() == factor.getType() &&
                  rounded.getIn().getType() == tiled.type;
  if (sum.isRounded)
    sum.weight = rounded.getIn();
  return sum;
}

bool Matcher::matchOutput(unsigned number) {
  Value yielded = op.getYielded()[number], result, term;
  auto isSource = llvm::IsaPred<SumOp, DotOp>;
  auto sources = llvm::filter_to_vector(
      findSources(op, yielded, isSource), [&](Value value) {
        return value.getDefiningOp() && isSource(value.getDefiningOp());
      });
  if (sources.size() == 1 && sources[0].getDefiningOp<SumOp>()) { // (B2)
    result = sources[0];
    term = result.getDefiningOp()->getOperand(0);
  } else if (reduced.none()) {
    auto rounded = yielded.getDefiningOp<arith::TruncFOp>();
    result = term = rounded ? rounded.getIn() : yielded;
  } else {
    return false;
  }
  unsigned operand = op.getInputs().size() + number;
  if ((op.getSpan(operand) & ~op.getRowDims()) !=
      (variation.getDims(term) & sides)) // (B4)
    return false;
  auto *known = llvm::find_if(
      tiled.sums, [&](const Tiled::Sum &sum) { return sum.result == result; });
  if (known == tiled.sums.end()) {
    std::optional<Tiled::Sum> sum = matchSum(result, term);
    if (!sum)
      return false;
    known = &tiled.sums.emplace_back(*sum);
  }
  known->outputs.push_back(operand);
  return true;
}

/// With the smallest tiles, on any GPU.
bool Matcher::fitsSharedMemory() const {
  constexpr int64_t kMostBytes = 96 << 10;
  int64_t bytes = 0;
  for (const Tiled::Matrix &matrix : tiled.listMatrices())
    bytes += countTileBytes(matrix.dim == tiled.lineDim ? 8 : 16, matrix.width,
                            matrix.element);
  return bytes <= kMostBytes;
}

std::optional<Tiled> Tiled::match(RowsOp op) {
  auto isOtherwiseReduced = [](Operation &inner) { // (B2)
    return isa<SideSumOp>(inner) ||
           (inner.hasTrait<Reduction>() && !isa<SumOp>(inner));
  };
  if (getForm(op) != Form::General ||
      llvm::any_of(op.getOps(), isOtherwiseReduced))
    return std::nullopt;
  Matcher matcher(op);
  if (!matcher.findDims() || !matcher.matchDots() ||
      !llvm::all_of(
          llvm::seq<unsigned>(op.getOutputs().size()),
          [&](unsigned number) { return matcher.matchOutput(number); }) ||
      !matcher.fitsSharedMemory())
    return std::nullopt;
  return matcher.tiled.keep(matcher.tiled.sums);
}

Tiled Tiled::keep(ArrayRef<Sum> kept) const {
  Tiled part = *this;
  part.sums.assign(kept.begin(), kept.end());
  SmallVector<Value> sources = part.listSources();
  llvm::erase_if(part.dots, [&](const Dot &dot) {
    return !llvm::is_contained(sources, dot.result);
  });
  auto weights =
      llvm::map_to_vector(kept, [](const Sum &sum) { return sum.weight; });
  auto along = [&](unsigned dim) {
    return Variation(op, DimSet(part.op.getDomainRank()).set(dim));
  };
  Variation variation = along(columnDim);
  auto isWalked = [&](Value value) {
    DimSet dims = variation.getDims(value);
    return llvm::any_of(walkDims, [&](unsigned dim) { return dims.test(dim); });
  };
  auto findOwnSegments = [&](unsigned dim) {
    NeedsMaskOp found = findSegments(op, dim);
    return found && llvm::is_contained(sources, found.getResult()) ? found
                                                                   : nullptr;
  };
  part.limits = findLimits({}, weights, variation);
  llvm::erase_if(part.limits, [&](const Limit &limit) {
    return isWalked(limit.comparison);
  });
  part.segments = findOwnSegments(columnDim);
  if (part.segments && (isWalked(part.segments) || !reducesColumns))
    part.segments = nullptr;

  // Tiles that follow the cross limits might read past a length.
  part.crossLimits = findLimits({}, weights, along(lineDim));
  if (!reducesColumns || !listLoads(part.limits).empty() ||
      llvm::none_of(listLoads(part.crossLimits),
                    [&](Value input) { return variation.variesInRow(input); }))
    part.crossLimits.clear();
  part.crossSegments =
      part.crossLimits.empty() ? nullptr : findOwnSegments(lineDim);
  return part;
}

SmallVector<Value> Tiled::listSources() const {
  return findSources(
      op, llvm::map_to_vector(sums, [](const Sum &sum) { return sum.weight; }),
      llvm::IsaPred<DotOp, NeedsMaskOp>);
}

SmallVector<Tiled::Matrix> Tiled::listMatrices() const {
  SmallVector<Matrix> matrices;
  auto add = [&](const Matrix &matrix) {
    if (!llvm::is_contained(matrices, matrix))
      matrices.push_back(matrix);
  };
  for (const Dot &dot : dots) {
    add(dot.lines);
    add(dot.columns);
  }
  for (const Sum &sum : sums)
    if (sum.factor)
      add(*sum.factor);
  return matrices;
}

Type Tiled::findNarrowType() const {
  SmallVector<Matrix> matrices = listMatrices();
  Type element = matrices.empty() ? type : matrices.front().element;
  bool suits = type.isF32() && element.getIntOrFloatBitWidth() == 16 &&
               llvm::all_of(matrices,
                            [&](const Matrix &each) {
                              return each.element == element;
                            }) &&
               llvm::all_of(sums, [](const Sum &sum) {
                 return !sum.factor || sum.isRounded;
               });
  return suits ? element : nullptr;
}
