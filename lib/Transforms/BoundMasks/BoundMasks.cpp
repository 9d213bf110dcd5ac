// --softmax-bound-masks: limits for the masks that no analysis can see into.

#include "../Tidy.h"
#include "../Twins.h"
#include "Summary.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Analysis/Tiled.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"
#include "softmax/Support/Remark.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_BOUNDMASKSPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// So few keys are one or two tiles, and not worth a launch.
constexpr int64_t kFewKeys = 256;

namespace {

/// Attention, or a tiled program.
class Bounder {
public:
  explicit Bounder(RowsOp op) : op(op) {}

  /// Tells whether there is a mask to bound.
  bool analyze();
  void rewrite();

private:
  bool analyzeAttention();
  bool analyzeTiled();
  bool isLimit(const Mask &mask) const;
  Value addInput(Value tensor, AffineMap map);

  RowsOp op;
  unsigned keyDim = 0;
  /// The dimensions that number the scores of one head.
  DimSet matrix;
  SmallVector<Mask, 2> masks;
  bool allowsFloors = false;
};

} // namespace

bool Bounder::analyzeAttention() {
  Contraction parts(op);
  keyDim = parts.keyDim;
  matrix = op.getReducedDims();
  Variation variation(op);
  SmallVector<Walk, 0> walks = planWalks(op, variation);
  masks = findMasks(walks, variation);
  allowsFloors = llvm::all_of(walks, [](const Walk &walk) {
    return llvm::all_of(walk.sweep.maxima, [](const Sweep::Maximum &maximum) {
      return maximum.isPivot &&
             (!maximum.rate || getConstant(maximum.rate) > 0x1p-20);
    });
  });
  return true;
}

/// Whether a program has a result for each score, as a bias's gradient is.
static bool givesScores(Operation *user) {
  auto rows = dyn_cast<RowsOp>(user);
  std::optional<Tiled> tiled = rows ? Tiled::match(rows) : std::nullopt;
  return tiled && !tiled->reducesColumns;
}

bool Bounder::analyzeTiled() {
  std::optional<Tiled> tiled = Tiled::match(op);
  if (!tiled || !tiled->reducesColumns)
    return false;
  matrix = DimSet(op.getDomainRank()).set(tiled->columnDim).set(tiled->lineDim);
  Variation variation(op, matrix);
  masks = findMasks(
      {},
      llvm::map_to_vector(tiled->sums,
                          [](const Tiled::Sum &sum) { return sum.weight; }),
      variation);
  // A bias that is learned hides little.
  for (const Mask &mask : masks)
    if (auto input = dyn_cast<BlockArgument>(mask.value);
        input && llvm::any_of(op.getOperand(input.getArgNumber()).getUsers(),
                              givesScores))
      return false;
  // A derived gradient subtracts each query's maximum, which tells the keys
  // from the queries.
  keyDim = tiled->columnDim;
  auto exponentials = op.getOps<math::ExpOp>();
  for (auto difference : op.getOps<arith::SubFOp>())
    if (DimSet lacking = matrix & ~variation.getDims(difference.getRhs());
        isa<BlockArgument>(difference.getRhs()) && lacking.count() == 1 &&
        llvm::any_of(difference->getUsers(),
                     llvm::IsaPred<arith::MinimumFOp>)) {
      keyDim = lacking.find_first();
      allowsFloors =
          op->hasAttr(kStable) && llvm::hasSingleElement(exponentials);
    }
  return true;
}

/// Whether `mask` is a limit along the lines or the columns, or hides whole
/// ones.
bool Bounder::isLimit(const Mask &mask) const {
  return !mask.floored && mask.value.getDefiningOp<arith::CmpIOp>() &&
         llvm::any_of(matrix.set_bits(), [&](unsigned dim) {
           return matchLimit(mask.value.getDefiningOp<arith::CmpIOp>(),
                             mask.holds,
                             Variation(op, DimSet(matrix.size()).set(dim)))
               .has_value();
         });
}

/// Whether `part` hides no more than a `condition` that `holds` for the scores
/// that it keeps.
static bool isPartOf(const Mask &part, Value condition, bool holds) {
  if (condition == part.value)
    return holds == part.holds;
  Operation *op = condition.getDefiningOp();
  if (isa_and_present<arith::XOrIOp>(op) &&
      matchPattern(op->getOperand(1), m_One()))
    return isPartOf(part, op->getOperand(0), !holds);
  return (holds ? isa_and_present<arith::AndIOp>(op)
                : isa_and_present<arith::OrIOp>(op)) &&
         llvm::any_of(op->getOperands(),
                      [&](Value each) { return isPartOf(part, each, holds); });
}

bool Bounder::analyze() {
  if (!(getForm(op) == Form::Attention ? analyzeAttention() : analyzeTiled()))
    return false;
  // A score under a floor has no gradient. Without those masks, a gradient has
  // the same survey as its forward pass.
  for (const Mask &whole : SmallVector<Mask, 2>(masks))
    llvm::erase_if(masks, [&](const Mask &part) {
      return allowsFloors && whole.floored && !part.floored &&
             isPartOf(part, whole.value, whole.holds);
    });
  int64_t keys = op.getStaticDomain()[keyDim];
  return (ShapedType::isDynamic(keys) || keys > kFewKeys) &&
         op.getOps<NeedsMaskOp>().empty() &&
         !llvm::all_of(masks, [&](const Mask &mask) { return isLimit(mask); });
}

Value Bounder::addInput(Value tensor, AffineMap map) {
  auto maps = llvm::to_vector(op.getMaps());
  maps.insert(maps.begin() + std::ssize(op.getInputs()),
              AffineMapAttr::get(map));
  op.getInputsMutable().append(tensor);
  op.setMapsAttr(ArrayAttr::get(op.getContext(), maps));
  return op.getBody()->addArgument(getElementTypeOrSelf(tensor), op.getLoc());
}

/// A mask of whole lines may apply after the sums too. Then the code from there
/// to the results gets its own copy of all that it needs. Gives that code.
static DenseSet<Operation *> separateEpilogue(RowsOp op, ArrayRef<Mask> masks) {
  Operation *yield = op.getBody()->getTerminator();
  SetVector<Operation *> shared;
  shared.insert(yield);
  for (size_t next = 0; next < shared.size(); ++next)
    for (Value operand : shared[next]->getOperands())
      if (Operation *source = operand.getDefiningOp();
          source && source->getBlock() == op.getBody() &&
          !source->hasTrait<Reduction>())
        shared.insert(source);
  if (llvm::none_of(masks, [&](const Mask &mask) {
        return llvm::any_of(mask.value.getUsers(), [&](Operation *user) {
          return shared.contains(user);
        });
      }))
    return {};
  OpBuilder b(yield);
  IRMapping copies;
  DenseSet<Operation *> own;
  for (Operation *each : topologicalSort(shared))
    own.insert(b.clone(*each, copies));
  yield->erase();
  return own;
}

void Bounder::rewrite() {
  // A limit decides which numbers a floor stands beside.
  SmallVector<Mask, 2> all = masks;
  llvm::erase_if(masks, [&](const Mask &mask) { return isLimit(mask); });
  bool hasFloors = allowsFloors && llvm::any_of(masks, mayBeFloor);
  Summary summary = emitSummary(op, keyDim, hasFloors ? all : masks, hasFloors);

  DenseSet<Operation *> epilogue = separateEpilogue(op, masks);
  auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op.getBody());
  FloatBuilder f(b);
  Value key = IndexOp::create(b, keyDim);
  auto read = [&](Value tensor) -> Value {
    return arith::IndexCastOp::create(b, b.getIndexType(),
                                      addInput(tensor, summary.map));
  };
  Value begin = read(summary.begin), end = read(summary.end);
  Value live = addInput(summary.live, summary.map);
  Value isNeeded =
      NeedsMaskOp::create(b, live, addInput(summary.rough, summary.map), key);
  Value hasBegun =
      arith::CmpIOp::create(b, arith::CmpIPredicate::sge, key, begin);
  Value isInside = arith::AndIOp::create(
      b, hasBegun,
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, key, end));
  Operation *start = isInside.getDefiningOp();
  auto replace = [&](Value old, function_ref<Value()> emit) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(old.getUses()));
    Operation *source = old.getDefiningOp();
    b.setInsertionPointAfter(
        source && source->getBlock() == op.getBody() ? source : start);
    Value made = emit();
    for (OpOperand *use : uses)
      if (!epilogue.contains(use->getOwner()))
        use->set(made);
  };

  // Outside the range each mask hides the score, since one may be a part of
  // another. Inside, none may be needed.
  for (const Mask &mask : masks) {
    Value guarded = mask.floored ? mask.floored : mask.value;
    replace(guarded, [&]() -> Value {
      if (isa<FloatType>(guarded.getType()))
        return f.select(isInside, guarded, f.like(guarded, -kInfinity));
      if (mask.holds)
        return arith::AndIOp::create(b, isInside, guarded);
      Value isOutside = arith::XOrIOp::create(
          b, isInside, arith::ConstantIntOp::create(b, 1, 1));
      return arith::OrIOp::create(b, isOutside, guarded);
    });
  }
  for (const Mask &mask : masks)
    replace(mask.value, [&] {
      Value plain = isa<FloatType>(mask.value.getType())
                        ? f.like(mask.value, -0.0)
                        : arith::ConstantIntOp::create(b, mask.holds, 1);
      return f.select(isNeeded, mask.value, plain);
    });
  eraseDeadOps(*op.getBody());
}

namespace {
struct BoundMasks : softmax::impl::BoundMasksPassBase<BoundMasks> {
  using Base::Base;

  void runOnOperation() override {
    SetVector<Block *> changed;
    for (RowsOp op : listPrograms(getOperation()))
      if (Bounder bounder(op);
          op.hasPureTensorSemantics() && bounder.analyze()) {
        bounder.rewrite();
        changed.insert(op->getBlock());
        explain("BoundMasks", op.getLoc(), "skips what its mask hides",
                remarks);
      }
    // Layers that share a mask share its summary.
    for (Block *block : changed)
      mergeTwins(*block);
  }
};
} // namespace
