#include "softmax/Analysis/Sweeps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

Value Sweep::Maximum::getNarrowScore() const {
  auto widened = score.getDefiningOp<arith::ExtFOp>();
  return widened ? widened.getIn() : score;
}

/// The number of the first of `items` that `matches`, which is added if need
/// be.
template <typename Item, typename Predicate>
static unsigned findOrAdd(SmallVectorImpl<Item> &items, const Item &item,
                          Predicate matches) {
  unsigned number = llvm::find_if(items, matches) - items.begin();
  if (number == items.size())
    items.push_back(item);
  return number;
}

static unsigned addMaximum(Sweep &sweep, Value score) {
  return findOrAdd(sweep.maxima, {score}, [&](const Sweep::Maximum &other) {
    return other.score == score;
  });
}

static unsigned addPivot(Sweep &sweep, Value score, Value rate) {
  unsigned number =
      findOrAdd(sweep.maxima, {score}, [&](const Sweep::Maximum &other) {
        return other.score == score && (!other.isPivot || other.rate == rate);
      });
  sweep.maxima[number].isPivot = true;
  sweep.maxima[number].rate = rate;
  return number;
}

/// Also adds the sums with fewer factors: with d = t - q, a move of q by x
/// makes the sum of w * d into that of w * (d + x).
static unsigned addSum(Sweep &sweep, Sweep::Sum sum) {
  SmallVector<Sweep::Correction, 1> corrections;
  for (unsigned moved = 1; moved < 1U << sum.factors.size(); ++moved) {
    Sweep::Sum source{sum.weight, sum.mask, sum.pivot};
    source.type = sum.type;
    Sweep::Correction &correction = corrections.emplace_back();
    for (auto [place, factor] : llvm::enumerate(sum.factors))
      (moved >> place & 1 ? correction.maxima : source.factors)
          .push_back(factor);
    correction.source = addSum(sweep, source);
  }
  sum.corrections = corrections;

  auto getKey = [](const Sweep::Sum &s) {
    return std::tie(s.weight, s.mask, s.pivot, s.factors, s.position, s.type);
  };
  return findOrAdd(sweep.sums, sum, [&](const Sweep::Sum &other) {
    return getKey(other) == getKey(sum);
  });
}

static void addReduction(Sweep &sweep, Operation *op) {
  auto defineSum = [&](Sweep::Sum sum) {
    sum.type = op->getResult(0).getType();
    unsigned number = addSum(sweep, sum);
    sweep.sums[number].results.push_back(op->getResults().back());
  };
  auto defineMaximum = [&](unsigned number) {
    sweep.maxima[number].results.push_back(op->getResult(0));
  };
  TypeSwitch<Operation *>(op)
      .Case(
          [&](MaxOp max) { defineMaximum(addMaximum(sweep, max.getValue())); })
      .Case([&](SumOp sum) { defineSum({sum.getValue()}); })
      .Case([&](GatherOp gather) {
        defineSum(
            {.weight = gather.getValue(), .position = gather.getPosition()});
      })
      .Case([&](LargestOp largest) { sweep.rankings.push_back(largest); })
      .Case([&](ThresholdOp cut) { sweep.thresholds.push_back(cut); })
      .Case([&](ChoiceOp choice) { sweep.choices.push_back(choice); })
      .Case([&](SurveyOp survey) { sweep.surveys.push_back(survey); })
      .Case([&](OnlineSumOp online) {
        unsigned pivot = addPivot(sweep, online.getScore(), online.getRate());
        defineMaximum(pivot);
        defineSum({.weight = online.getWeight(), .pivot = pivot});
      })
      .Case([&](OnlineMomentOp moment) {
        Sweep::Sum sum{moment.getWeight(), moment.getMask()};
        if (moment.getScore())
          sum.pivot = addPivot(sweep, moment.getScore(), moment.getRate());
        for (Value factor : moment.getFactors())
          sum.factors.push_back(addMaximum(sweep, factor));
        llvm::sort(sum.factors);
        defineSum(sum);
      });
}

SmallVector<Sweep, 0> softmax::planSweeps(RowsOp op,
                                          const Variation &variation) {
  SmallVector<Sweep, 0> sweeps;
  for (Operation &inner : *op.getBody()) {
    if (!inner.hasTrait<Reduction>())
      continue;
    size_t depth = variation.getDepth(inner.getResult(0));
    sweeps.resize(std::max(sweeps.size(), depth));
    addReduction(sweeps[depth - 1], &inner);
  }
  return sweeps;
}

bool softmax::writesRows(RowsOp op) {
  return llvm::any_of(op.getOutputsMutable(), [&](OpOperand &output) {
    return op.spansRows(output.getOperandNumber());
  });
}

unsigned softmax::countSweeps(RowsOp op) {
  return planSweeps(op, Variation(op)).size() + (writesRows(op) ? 1 : 0);
}
