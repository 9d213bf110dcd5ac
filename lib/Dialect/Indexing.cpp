#include "softmax/Dialect/Indexing.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {
/// How a tensor lies in the domain of a named op. One of rank 0 is the same
/// everywhere, whatever its role.
enum class Role {
  /// (C2)
  Whole,
  /// (C3)
  Row,
  /// Labels per row, or probabilities in the input's shape.
  Target,
  /// Along the one axis.
  Class,
  /// With the side dimension in place of the one axis.
  Side,
  /// (L4)
  Broadcast
};

/// Optional operands and results come last, and may be absent.
struct Roles {
  SmallVector<Role> operands, results;
};
} // namespace

static Roles getRoles(Operation *op) {
  using enum Role;
  auto are = [](const Roles &roles) {
    return [roles](Operation *) { return roles; };
  };
  return TypeSwitch<Operation *, Roles>(op)
      .Case<SoftmaxOp, LogSoftmaxOp, LogSumExpBackwardOp, EntropyBackwardOp>(
          are({{Whole, Row}, {Whole}}))
      .Case<SoftmaxBackwardOp, LogSoftmaxBackwardOp, KlDivergenceBackwardOp>(
          are({{Whole, Whole, Row}, {Whole, Whole}}))
      .Case<LogSumExpOp, EntropyOp, KlDivergenceOp, PartialOp, MergeOp>(
          are({{Whole, Whole, Whole}, {Row, Row, Row}}))
      .Case<CrossEntropyPartialOp>(are({{Whole, Row, Row}, {Row, Row, Row}}))
      .Case<FilteredSoftmaxOp>(are({{Whole, Row, Row, Row, Row}, {Whole}}))
      .Case<SampleOp>(are({{Whole, Row, Row, Row, Row, Row, Row}, {Row, Row}}))
      .Case<TopKOp>(are({{Whole, Row}, {Side, Side}}))
      .Case<TopKBackwardOp>(are({{Whole, Side, Side, Side, Row}, {Whole}}))
      .Case<CrossEntropyOp, CrossEntropyWithGradOp>(
          are({{Whole, Target, Class}, {Row, Whole}}))
      .Case<CrossEntropyBackwardOp>(are({{Whole, Target, Row, Class}, {Whole}}))
      .Case<BceWithLogitsOp>(are({{Whole, Whole, Broadcast, Broadcast}, {Row}}))
      .Case<BceWithLogitsBackwardOp>(
          are({{Whole, Whole, Row, Broadcast, Broadcast}, {Whole}}))
      .DefaultUnreachable("a named op has no roles");
}

/// The gradient of a sum is the one reduction that keeps rows apart.
static bool reducesRows(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<CrossEntropyOp, CrossEntropyWithGradOp, BceWithLogitsOp,
            LinearCrossEntropyOp>(
          [](auto loss) { return loss.getReduction() != LossReduction::None; })
      .Case<CrossEntropyBackwardOp, BceWithLogitsBackwardOp>(
          [](auto loss) { return loss.getReduction() == LossReduction::Mean; })
      .Default(false);
}

/// `rank` is that of the first operand, and `reduced` is over the domain.
static AffineMap getMap(Role role, ShapedType type, int64_t rank,
                        const DimSet &reduced) {
  MLIRContext *context = type.getContext();
  if (role == Role::Target)
    role = type.getElementType().isInteger() ? Role::Row : Role::Whole;
  AffineExpr unit = getAffineConstantExpr(0, context);
  int64_t lacking = rank - type.getRank();
  SmallVector<AffineExpr> results;
  for (int64_t dim = 0; dim < rank && type.getRank() > 0; ++dim) {
    AffineExpr own = getAffineDimExpr(dim, context);
    if (role == Role::Broadcast) {
      if (dim >= lacking)
        results.push_back(type.getDimSize(dim - lacking) == 1 ? unit : own);
    } else if (!reduced.test(dim)) {
      if (role != Role::Class)
        results.push_back(own);
    } else if (role == Role::Row) {
      if (lacking == 0)
        results.push_back(unit);
    } else {
      results.push_back(role == Role::Side ? getAffineDimExpr(rank, context)
                                           : own);
    }
  }
  return AffineMap::get(reduced.size(), 0, results, context);
}

void Indexing::describeNamed() {
  Roles roles = getRoles(op);
  bool hasSide = llvm::is_contained(roles.operands, Role::Side) ||
                 llvm::is_contained(roles.results, Role::Side);
  int64_t rank = cast<ShapedType>(op->getOperand(0).getType()).getRank();
  sizes.assign(rank + hasSide, ShapedType::kDynamic);
  reduced = side = positional = DimSet(sizes.size());
  if (hasSide)
    side.set(rank);
  if (auto top = dyn_cast<TopKOp>(op))
    sizes.back() = top.getK();
  if (auto axes = op->getAttrOfType<DenseI64ArrayAttr>("axes"); axes && rank)
    for (int64_t axis : axes.asArrayRef())
      reduced.set(normalizeAxis(axis, rank));
  couplesRows = reducesRows(op);
  if (auto sample = dyn_cast<SampleOp>(op); sample && !sample.hasOwnStreams())
    positional = ~reduced;

  for (auto [role, type] : llvm::zip(roles.operands, op->getOperandTypes()))
    operandMaps.push_back(getMap(role, cast<ShapedType>(type), rank, reduced));
  for (auto [role, type] : llvm::zip(roles.results, op->getResultTypes()))
    resultMaps.push_back(getMap(role, cast<ShapedType>(type), rank, reduced));
}

AttentionDims::AttentionDims(AttentionOp op)
    : query(op.getQuery().getType().getRank() - 2), depth(query + 1),
      key(query + 2), features(query + 3) {
  if (query == 0)
    return;
  int64_t heads = op.getQuery().getType().getDimSize(query - 1),
          keyHeads = op.getKey().getType().getDimSize(query - 1),
          valueHeads = op.getValue().getType().getDimSize(query - 1);
  if (ShapedType::isDynamic(keyHeads) || keyHeads != valueHeads ||
      (keyHeads != heads && keyHeads != 1))
    keyHead = features + 1;
}

void Indexing::describeAttention(AttentionOp attention) {
  AttentionDims dims(attention);
  sizes.assign(dims.keyHead.value_or(dims.features) + 1, ShapedType::kDynamic);
  reduced = side = positional = DimSet(sizes.size());
  reduced.set(dims.key);
  side.set(dims.depth).set(dims.features);
  if (dims.keyHead)
    positional.set(dims.query - 1).set(*dims.keyHead);
  if (attention.getCausal() || attention.getWindowLeft() ||
      attention.getWindowRight())
    positional.set(dims.query);

  Builder b(op->getContext());
  auto span = [&](ArrayRef<unsigned> last) {
    auto all = llvm::to_vector(llvm::seq(dims.query));
    llvm::append_range(all, last);
    return llvm::map_to_vector(
        all, [&](unsigned dim) { return b.getAffineDimExpr(dim); });
  };
  auto toMap = [&](ArrayRef<AffineExpr> results) {
    return AffineMap::get(getRank(), 0, results, b.getContext());
  };
  auto getShape = [](Value tensor) {
    return cast<ShapedType>(tensor.getType()).getShape();
  };
  operandMaps.push_back(toMap(span({dims.query, dims.depth})));
  for (auto [tensor, last] : {std::pair{attention.getKey(), dims.depth},
                              {attention.getValue(), dims.features}}) {
    SmallVector<AffineExpr> results = span({dims.key, last});
    for (unsigned dim : llvm::seq(dims.query))
      if (getShape(tensor)[dim] == 1 &&
          getShape(attention.getQuery())[dim] != 1)
        results[dim] = b.getAffineConstantExpr(0);
    if (dims.keyHead)
      results[dims.query - 1] = b.getAffineDimExpr(*dims.keyHead);
    operandMaps.push_back(toMap(results));
  }
  for (Value tensor : {attention.getMask(), attention.getBias()}) {
    if (!tensor)
      continue;
    SmallVector<AffineExpr> results = span({dims.query, dims.key});
    results.erase(results.begin(), results.end() - getShape(tensor).size());
    for (auto [result, size] : llvm::zip(results, getShape(tensor)))
      if (size == 1)
        result = b.getAffineConstantExpr(0);
    operandMaps.push_back(toMap(results));
  }
  if (Value lengths = attention.getLengths())
    operandMaps.push_back(
        toMap(span({})).getSliceMap(0, getShape(lengths).size()));
  resultMaps.push_back(toMap(span({dims.query, dims.features})));
  if (attention.getLogsumexp())
    resultMaps.push_back(toMap(span({dims.query})));
}

void Indexing::describeLinear() {
  sizes.assign(3, ShapedType::kDynamic);
  reduced = side = positional = DimSet(3);
  reduced.set(kWordDim);
  side.set(kDepthDim);
  couplesRows = reducesRows(op);
  auto span = [&](ArrayRef<unsigned> dims) {
    return AffineMap::getMultiDimMapWithTargets(3, dims, op->getContext());
  };
  bool hasLabels = getElementTypeOrSelf(op->getOperand(2)).isInteger();
  operandMaps = {span({kTokenDim, kDepthDim}), span({kWordDim, kDepthDim}),
                 hasLabels ? span(kTokenDim) : span({kTokenDim, kWordDim})};
  operandMaps.resize(op->getNumOperands(), span(kWordDim));
  resultMaps.assign(op->getNumResults(),
                    couplesRows ? span({}) : span(kTokenDim));
}

void Indexing::learnSizes(TypeRange types, ArrayRef<AffineMap> maps) {
  for (auto [type, map] : llvm::zip(types, maps))
    for (auto [result, size] :
         llvm::zip(map.getResults(), cast<ShapedType>(type).getShape()))
      if (auto dim = dyn_cast<AffineDimExpr>(result);
          dim && ShapedType::isStatic(size))
        sizes[dim.getPosition()] = size;
}

Indexing::Indexing(Operation *op) : op(op) {
  auto rows = dyn_cast<RowsOp>(op);
  if (!rows) {
    if (auto attention = dyn_cast<AttentionOp>(op))
      describeAttention(attention);
    else if (isa<LinearCrossEntropyOp, LinearLogProbsOp>(op))
      describeLinear();
    else
      describeNamed();
    learnSizes(op->getOperandTypes(), operandMaps);
    learnSizes(op->getResultTypes(), resultMaps);
    return;
  }
  llvm::append_range(operandMaps,
                     rows.getMaps().getAsValueRange<AffineMapAttr>());
  llvm::append_range(resultMaps,
                     ArrayRef(operandMaps).take_back(op->getNumResults()));
  sizes = rows.getStaticDomain();
  reduced = rows.getReducedDims();
  side = rows.getSideDims();
  positional.resize(sizes.size());
}

Type softmax::getComputingType(Operation *op) {
  auto isF64 = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  bool wide = llvm::any_of(op->getOperandTypes(), isF64) ||
              llvm::any_of(op->getResultTypes(), isF64);
  Builder b(op->getContext());
  return wide ? b.getF64Type() : b.getF32Type();
}

Value softmax::emitDim(OpBuilder &b, Location loc, Value shaped, unsigned dim) {
  if (isa<MemRefType>(shaped.getType()))
    return memref::DimOp::create(b, loc, shaped, dim);
  return tensor::DimOp::create(b, loc, shaped, dim);
}

std::pair<Value, unsigned> Indexing::findOperandDim(unsigned dim) const {
  for (auto [operand, map] : llvm::zip(op->getOperands(), operandMaps))
    if (auto own =
            map.getResultPosition(getAffineDimExpr(dim, op->getContext())))
      return {operand, *own};
  llvm_unreachable("an operand spans each dynamic dimension");
}

OpFoldResult Indexing::emitSize(OpBuilder &b, unsigned dim) const {
  if (ShapedType::isStatic(sizes[dim]))
    return b.getIndexAttr(sizes[dim]);
  auto [operand, own] = findOperandDim(dim);
  return emitDim(b, op->getLoc(), operand, own);
}
