#include "Summary.h"

#include "../Fuse/RowsBuilder.h"
#include "../Tidy.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpFPredicate;

/// Far enough above `kFloor` that no dot product of ordinary size bridges the
/// gap.
constexpr double kLeastTop = -0x1p100;

namespace {

class SummaryBuilder : public RowsBuilder {
public:
  /// It has the dimensions of `op` that are in `domain`.
  SummaryBuilder(RowsOp op, const DimSet &domain, unsigned keyDim);

  int64_t renumber(int64_t dim) const {
    return llvm::count_if(domain.set_bits(),
                          [&](int64_t each) { return each < dim; });
  }
  Value load(Value tensor, AffineMap map) {
    return read(tensor, compressDims(map, ~domain));
  }
  Value copy(Value value);
  /// The least that a mask adds to a score, or leaves of it.
  Value emitLevel(ArrayRef<Mask> masks);
  Results finish(AffineMap map, ValueRange values);

private:
  OpFoldResult getSize(unsigned dim);

  RowsOp op;
  DimSet domain;
  IRMapping copies;
};

} // namespace

SummaryBuilder::SummaryBuilder(RowsOp op, const DimSet &domain, unsigned keyDim)
    : RowsBuilder(op, domain.count(), {}), op(op), domain(domain) {
  axes.push_back(renumber(keyDim));
}

OpFoldResult SummaryBuilder::getSize(unsigned dim) {
  if (int64_t size = op.getStaticDomain()[dim]; ShapedType::isStatic(size))
    return outside.getIndexAttr(size);
  // Programs that share a mask choose alike, so that their summaries are twins.
  auto getRank = [&](unsigned input) {
    auto argument = dyn_cast<BlockArgument>(op.getOperand(input));
    return std::pair(!copies.contains(op.getBody()->getArgument(input)),
                     argument ? argument.getArgNumber() : UINT_MAX);
  };
  auto [operand, own] = op.findOperandDim(dim);
  for (unsigned input = 0; input < op.getInputs().size(); ++input)
    if (std::optional<unsigned> found = op.getOperandDim(input, dim);
        found &&
        (operand >= op.getInputs().size() || getRank(input) < getRank(operand)))
      std::tie(operand, own) = std::pair(input, *found);
  return emitSize(outside, op.getOperand(operand), own);
}

Value SummaryBuilder::copy(Value value) {
  SetVector<Value> needed;
  needed.insert(value);
  SmallVector<Operation *> code;
  for (size_t next = 0; next < needed.size(); ++next) {
    Value each = needed[next];
    if (each.getParentBlock() != op.getBody() || copies.contains(each))
      continue;
    if (auto input = dyn_cast<BlockArgument>(each)) {
      copies.map(each, load(op.getOperand(input.getArgNumber()),
                            op.getMap(input.getArgNumber())));
    } else if (auto size = each.getDefiningOp<SizeOp>()) {
      copies.map(each, getValueOrCreateConstantIndexOp(outside, op.getLoc(),
                                                       getSize(size.getDim())));
    } else if (auto index = each.getDefiningOp<IndexOp>()) {
      copies.map(each, IndexOp::create(
                           b, renumber(static_cast<int64_t>(index.getDim())))
                           .getResult());
    } else {
      code.push_back(each.getDefiningOp());
      needed.insert_range(code.back()->getOperands());
    }
  }
  llvm::sort(code,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  for (Operation *inner : code)
    b.clone(*inner, copies);
  return copies.lookupOrDefault(value);
}

Value SummaryBuilder::emitLevel(ArrayRef<Mask> masks) {
  Value level;
  for (const Mask &mask : masks) {
    Value own = copy(mask.value);
    if (own.getType().isInteger(1)) {
      Value kept = f.constant(b.getF32Type(), 0),
            hidden = f.like(kept, mask.floored ? kFloor : -kInfinity);
      own = mask.holds ? f.select(own, kept, hidden)
                       : f.select(own, hidden, kept);
    }
    own = f.widen(own);
    if (level)
      f.unify(level, own);
    level = level ? f.min(level, own) : own;
  }
  return level;
}

Results SummaryBuilder::finish(AffineMap map, ValueRange values) {
  auto sizes = llvm::map_to_vector(map.getResults(), [&](AffineExpr result) {
    return getSize(cast<AffineDimExpr>(result).getPosition());
  });
  for (Value value : values)
    write(tensor::EmptyOp::create(outside, sizes, value.getType()),
          compressDims(map, ~domain), value);
  // A dimension takes its size from an operand.
  for (auto [own, dim] : llvm::enumerate(domain.set_bits()))
    if (!spans(own))
      read(tensor::EmptyOp::create(outside, ArrayRef(getSize(dim)),
                                   b.getI8Type()),
           AffineMap::get(rank, 0, b.getAffineDimExpr(own)));
  return RowsBuilder::finish().getResults();
}

bool softmax::mayBeFloor(const Mask &mask) {
  Type type = mask.value.getType();
  return mask.floored || !(type.isInteger(1) || type.isF16());
}

Summary softmax::emitSummary(RowsOp op, unsigned keyDim, ArrayRef<Mask> masks,
                             bool allowsFloors) {
  Variation variation(op);
  DimSet domain = DimSet(op.getDomainRank()).set(keyDim);
  for (const Mask &mask : masks)
    domain |= variation.getDims(mask.value);
  SummaryBuilder rows(op, domain, keyDim);
  ImplicitLocOpBuilder &b = rows.b;
  FloatBuilder &f = rows.f;
  allowsFloors &= llvm::any_of(masks, mayBeFloor);

  Value isVisible, isPlain;
  auto require = [&](Value &all, Value own) {
    all = all ? arith::AndIOp::create(b, all, own) : own;
  };
  for (const Mask &mask : masks) {
    Value own = rows.copy(mask.value);
    if (isa<FloatType>(own.getType())) {
      bool isLow = allowsFloors && mayBeFloor(mask);
      require(isVisible, f.compare(UGT, own, isLow ? kFloor : -kInfinity));
      require(isPlain, f.equals(own, 0));
      continue;
    }
    if (!mask.holds)
      own =
          arith::XOrIOp::create(b, own, arith::ConstantIntOp::create(b, 1, 1));
    if (!mask.floored || allowsFloors)
      require(isVisible, own);
    require(isPlain, own);
  }
  if (!isVisible)
    isVisible = arith::ConstantIntOp::create(b, 1, 1);
  SmallVector<Value> found(
      SurveyOp::create(b, isVisible, isPlain,
                       SizeOp::create(b, rows.renumber(keyDim)))
          .getResults());
  if (allowsFloors) {
    Value top = MaxOp::create(b, rows.emitLevel(masks));
    Value hides = arith::OrIOp::create(b, f.compare(UGT, top, kLeastTop),
                                       f.equals(top, -kInfinity));
    for (auto [value, all] : llvm::zip(found, std::array{0, INT32_MAX, -1, -1}))
      value = f.select(hides, value,
                       arith::ConstantIntOp::create(b, value.getType(), all));
  }
  AffineMap map = AffineMap::getMultiDimMapWithTargets(
      domain.size(), llvm::to_vector(domain.reset(keyDim).set_bits()),
      b.getContext());
  Results results = rows.finish(map, found);
  return {map, results[0], results[1], results[2], results[3]};
}
