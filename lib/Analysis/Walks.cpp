#include "softmax/Analysis/Walks.h"

#include "mlir/IR/Matchers.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Dialect/Linearity.h"
#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

using Limits = SmallVector<Limit, 2>;

/// No mask worth finding takes more ops than this.
constexpr unsigned kBudget = 256;

static bool addTerms(Linear &linear, Value value, int64_t sign,
                     const Variation &variation, unsigned &budget) {
  if (budget == 0 || (!value.getType().isIndex() &&
                      value.getType().getIntOrFloatBitWidth() < 32))
    return false;
  --budget;
  if (!variation.variesInRow(value)) {
    linear.terms.emplace_back(value, sign);
    return variation.getDepth(value) == 0 && !variation.variesOnSide(value);
  }
  Operation *op = value.getDefiningOp();
  auto add = [&](unsigned operand, int64_t own) {
    return addTerms(linear, op->getOperand(operand), own, variation, budget);
  };
  if (isa_and_present<IndexOp>(op)) {
    linear.slope += sign;
    return true;
  }
  if (isa_and_present<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
    return add(0, sign);
  return isa_and_present<arith::AddIOp, arith::SubIOp>(op) && add(0, sign) &&
         add(1, isa<arith::AddIOp>(op) ? sign : -sign);
}

std::optional<Linear> Linear::match(Value value, const Variation &variation) {
  Linear linear;
  unsigned budget = kBudget;
  if (!addTerms(linear, value, 1, variation, budget))
    return std::nullopt;
  return linear;
}

std::optional<Limit> softmax::matchLimit(arith::CmpIOp compare, bool holds,
                                         const Variation &variation) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate =
      holds ? compare.getPredicate()
            : arith::invertPredicate(compare.getPredicate());
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  // The key counts where `excess < slack`.
  int64_t sign = predicate == slt || predicate == sle ? 1 : -1;
  int64_t slack = predicate == sle || predicate == sge;
  Linear excess;
  unsigned budget = kBudget;
  if (!addTerms(excess, compare.getLhs(), sign, variation, budget) ||
      !addTerms(excess, compare.getRhs(), -sign, variation, budget) ||
      std::abs(excess.slope) != 1)
    return std::nullopt;
  for (auto &term : excess.terms)
    term.second *= -excess.slope;
  bool isUpper = excess.slope == 1;
  return Limit{compare, holds, isUpper, isUpper ? slack : 1 - slack,
               excess.terms};
}

static bool has(ArrayRef<Limit> limits, Value comparison, bool holds) {
  return llvm::any_of(limits, [&](const Limit &limit) {
    return limit.comparison == comparison && limit.holds == holds;
  });
}

namespace {

/// Collects limits beyond which a value is known, or else all masks.
class Finder {
public:
  Finder(const Variation &variation, bool seeksMasks)
      : variation(variation), seeksMasks(seeksMasks) {}

  void whereMinusInfinity(Value value);
  void whereZero(Value value);

  Limits limits;
  SmallVector<Mask, 2> masks;

private:
  bool addMask(const Mask &mask);
  void whereNot(Value condition, bool holds);
  Value followSelect(arith::SelectOp select, double hidden);
  /// The op behind `value`, if that is worth a look.
  Operation *open(Value value) {
    bool looks = value && variation.variesInRow(value) && budget > 0;
    budget -= looks;
    return looks ? value.getDefiningOp() : nullptr;
  }

  const Variation &variation;
  bool seeksMasks;
  unsigned budget = kBudget;
};

} // namespace

bool Finder::addMask(const Mask &mask) {
  if (!seeksMasks || !variation.variesInRow(mask.value))
    return false;
  SetVector<Value> sources;
  sources.insert(mask.value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_present<DotOp, RandomBitsOp>(op) ||
        variation.getDepth(sources[next]) > 0 ||
        variation.variesOnSide(sources[next]))
      return false;
    if (op && isa<RowsOp>(op->getParentOp()))
      sources.insert_range(op->getOperands());
  }
  if (!llvm::is_contained(masks, mask))
    masks.push_back(mask);
  return true;
}

static bool isFloor(Value value) {
  double number = getConstant(value).value_or(0);
  return -kInfinity < number && number <= kFloor;
}

void Finder::whereNot(Value condition, bool holds) {
  Operation *op = open(condition);
  if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op)) {
    std::optional<Limit> limit = matchLimit(compare, holds, variation);
    if (limit && !has(limits, condition, holds))
      limits.push_back(*limit);
    addMask({condition, holds});
  } else if (holds ? isa_and_present<arith::AndIOp>(op)
                   : isa_and_present<arith::OrIOp>(op)) {
    for (Value part : op->getOperands())
      whereNot(part, holds);
  } else if (isa_and_present<arith::XOrIOp>(op) &&
             matchPattern(op->getOperand(1), m_One())) {
    whereNot(op->getOperand(0), !holds);
  } else {
    addMask({condition, holds});
  }
}

/// Gives what `select` keeps, if it otherwise gives `hidden`.
Value Finder::followSelect(arith::SelectOp select, double hidden) {
  bool keepsTrue = isConstant(select.getFalseValue(), hidden);
  if (!keepsTrue && !isConstant(select.getTrueValue(), hidden))
    return nullptr;
  whereNot(select.getCondition(), keepsTrue);
  return select.getOperand(keepsTrue ? 1 : 2);
}

void Finder::whereMinusInfinity(Value value) {
  Operation *op = open(value);
  if (isa_and_present<BlockArgument>(value) ||
      (isa_and_present<arith::MulFOp>(op) &&
       llvm::any_of(op->getOperands(), isFloor)))
    addMask({value});
  if (!op)
    return;
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    bool holds = isFloor(select.getFalseValue());
    if (Value kept = followSelect(select, -kInfinity))
      whereMinusInfinity(kept);
    else if ((holds || isFloor(select.getTrueValue())) &&
             addMask({select.getCondition(), holds, select}))
      whereMinusInfinity(select.getOperand(holds ? 1 : 2));
  } else if (isa<arith::AddFOp, arith::MinimumFOp, arith::ExtFOp,
                 arith::TruncFOp>(op)) {
    for (Value operand : op->getOperands())
      whereMinusInfinity(operand);
  } else if (isa<arith::MulFOp, arith::DivFOp, math::FmaOp>(op)) {
    double factor = getConstant(op->getOperand(1)).value_or(0);
    // A floor must stay far below every other score.
    if (seeksMasks ? 0x1p-20 < factor && factor < 0x1p20
                   : 0 < factor && factor < kInfinity)
      whereMinusInfinity(op->getOperand(0));
  } else if (isa<arith::SubFOp>(op) &&
             variation.getDepth(op->getOperand(1)) == 0) {
    whereMinusInfinity(op->getOperand(0));
  }
}

void Finder::whereZero(Value value) {
  Operation *op = open(value);
  if (!op)
    return;
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    if (Value kept = followSelect(select, 0))
      whereZero(kept);
  } else if (isa<arith::MulFOp, arith::ExtFOp, arith::TruncFOp>(op)) {
    for (Value operand : op->getOperands())
      whereZero(operand);
  } else if (auto exp = dyn_cast<math::ExpOp>(op)) {
    std::optional<Shift> shift = matchShiftedExp(exp);
    whereMinusInfinity(shift && shift->isClamped() ? shift->score
                                                   : exp.getOperand());
  }
}

/// What all `scores` and `weights` have in common.
static Finder meet(ValueRange scores, ValueRange weights,
                   const Variation &variation, bool seeksMasks) {
  std::optional<Finder> common;
  auto visit = [&](Value value, void (Finder::*find)(Value)) {
    Finder finder(variation, seeksMasks);
    (finder.*find)(value);
    if (!common)
      common.emplace(finder);
    llvm::erase_if(common->limits, [&](const Limit &limit) {
      return !has(finder.limits, limit.comparison, limit.holds);
    });
    llvm::erase_if(common->masks, [&](const Mask &mask) {
      return !llvm::is_contained(finder.masks, mask);
    });
  };
  for (Value score : scores)
    visit(score, &Finder::whereMinusInfinity);
  for (Value weight : weights)
    visit(weight, &Finder::whereZero);
  return common.value_or(Finder(variation, seeksMasks));
}

/// The same for all reductions of `walks`.
static Finder meet(ArrayRef<Walk> walks, const Variation &variation,
                   bool seeksMasks) {
  SmallVector<Value> scores, weights;
  for (const Walk &walk : walks) {
    for (const Sweep::Maximum &maximum : walk.sweep.maxima)
      scores.push_back(maximum.score);
    for (const Sweep::Sum &sum : walk.sweep.sums)
      if (!sum.pivot)
        weights.push_back(sum.weight);
    if (walk.product && !walk.product->pivot)
      weights.push_back(walk.product->weight);
  }
  return meet(scores, weights, variation, seeksMasks);
}

Limits softmax::findLimits(ValueRange scores, ValueRange weights,
                           const Variation &variation) {
  return meet(scores, weights, variation, /*seeksMasks=*/false).limits;
}

SmallVector<Mask, 2> softmax::findMasks(ValueRange scores, ValueRange weights,
                                        const Variation &variation) {
  return meet(scores, weights, variation, /*seeksMasks=*/true).masks;
}

SmallVector<Mask, 2> softmax::findMasks(ArrayRef<Walk> walks,
                                        const Variation &variation) {
  return meet(walks, variation, /*seeksMasks=*/true).masks;
}

NeedsMaskOp softmax::findSegments(RowsOp op, unsigned dim) {
  auto all = op.getOps<NeedsMaskOp>();
  if (!llvm::hasSingleElement(all))
    return nullptr;
  NeedsMaskOp found = *all.begin();
  auto key = found.getKey().getDefiningOp<IndexOp>();
  Variation variation(op, DimSet(op.getDomainRank()).set(dim));
  auto isPerQuery = [&](Value bits) {
    return isa<BlockArgument>(bits) && !variation.variesInRow(bits) &&
           !variation.variesOnSide(bits);
  };
  return key && key.getDim() == dim && isPerQuery(found.getLive()) &&
                 isPerQuery(found.getRough())
             ? found
             : nullptr;
}

SmallVector<Value> softmax::listLoads(ArrayRef<Limit> limits) {
  SetVector<Value> sources;
  for (const Limit &limit : limits)
    sources.insert(limit.comparison);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp())
      sources.insert_range(op->getOperands());
  return llvm::filter_to_vector(sources, llvm::IsaPred<BlockArgument>);
}

/// Whether `condition` compares random bits.
static bool isRandom(Value condition) {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  return compare && llvm::any_of(compare->getOperands(), [](Value operand) {
           return operand.getDefiningOp<RandomBitsOp>();
         });
}

/// Whether `weight` is just the values, wherever a key counts and is not
/// dropped. Adds the masks that drop keys to `dropouts`.
static bool isBare(Value weight, ArrayRef<Limit> limits,
                   const Variation &variation,
                   SmallVectorImpl<LinearStep> &dropouts) {
  Multiple multiple(weight, [&](Value part) {
    return variation.variesInRow(part) && variation.variesOnSide(part);
  });
  SmallVector<LinearStep, 1> random;
  for (const LinearStep &step : multiple.steps) {
    bool isMask = step.kind == LinearStep::Kind::Mask;
    if (isMask && isRandom(step.other))
      random.push_back(step);
    else if (isMask ? !has(limits, step.other, step.holds)
                    : step.kind != LinearStep::Kind::Widen)
      return false;
  }
  if (multiple.core.getDefiningOp())
    return false;
  dropouts.append(random);
  return true;
}

/// The headroom that `weight` has as its last factor, or null.
static Value findHeadroom(Value weight) {
  auto scaled = weight.getDefiningOp<arith::MulFOp>();
  auto factor = scaled ? scaled.getRhs().getDefiningOp<HeadroomOp>() : nullptr;
  return factor && !factor.getInverse() ? factor.getResult() : nullptr;
}

SmallVector<Walk, 0> softmax::planWalks(RowsOp op, const Variation &variation) {
  SmallVector<Walk, 0> walks;
  for (auto [depth, whole] : llvm::enumerate(planSweeps(op, variation))) {
    Sweep sweep{whole.maxima};
    SmallVector<std::optional<Sweep::Sum>, 1> products;
    SmallVector<unsigned> numbers;
    for (Sweep::Sum sum : whole.sums) {
      numbers.push_back(sweep.sums.size());
      for (Sweep::Correction &correction : sum.corrections)
        correction.source = numbers[correction.source];
      if (sum.weight && variation.variesOnSide(sum.weight))
        products.emplace_back(sum);
      else
        sweep.sums.push_back(sum);
    }
    products.resize(std::max<size_t>(products.size(), 1));
    for (const std::optional<Sweep::Sum> &product : products) {
      Walk walk{static_cast<unsigned>(depth), sweep, product};
      walk.limits = meet(walk, variation, /*seeksMasks=*/false).limits;
      Value values = product ? product->weight : nullptr;
      walk.headroom = values ? findHeadroom(values) : nullptr;
      if (walk.headroom)
        values = values.getDefiningOp()->getOperand(0);
      walk.hasBareValues =
          !product || (product->pivot &&
                       isBare(values, walk.limits, variation, walk.dropouts));
      walk.isPlain = walk.hasBareValues &&
                     llvm::all_of(sweep.sums, [](const Sweep::Sum &sum) {
                       return sum.pivot && !sum.weight && !sum.mask;
                     });
      walks.push_back(walk);
    }
  }
  return walks;
}

bool softmax::canRoundWeights(RowsOp op, ArrayRef<Walk> walks) {
  return !getElementTypeOrSelf(op.getInputs()[Contraction(op).key]).isF16() ||
         llvm::all_of(walks, [](const Walk &walk) {
           return walk.hasBareValues && !walk.headroom;
         });
}
