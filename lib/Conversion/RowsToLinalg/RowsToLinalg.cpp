// --softmax-internal-rows-to-linalg: row programs as upstream ops.

#include "../../Codegen/IndexChecks.h"
#include "Emitter.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "softmax/Analysis/Expansion.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Support/Marks.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_ROWSTOLINALGPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// Undoes the widening of a sum, or the storing of a position as an integer.
static Value restore(Generic &generic, Value element, Type type) {
  if (element.getType() == type)
    return element;
  if (type.isIndex())
    return arith::IndexCastOp::create(generic.b, type, element);
  return generic.f.convert(element, type);
}

Value LinalgEmitter::emitLeaf(Scope &scope, Value value, int64_t side) {
  bool isAside = variation.variesOnSide(value) && side != ownPlace;
  if (auto index = value.getDefiningOp<IndexOp>())
    return isAside ? arith::ConstantIndexOp::create(scope.b, side)
                   : scope.index(index.getDim());
  if (auto size = value.getDefiningOp<SizeOp>())
    return scope.size(size.getDim());

  auto argument = dyn_cast<BlockArgument>(value);
  View view = argument ? space.getOperand(argument.getArgNumber())
                       : stored.lookup(value);
  if (!view.data)
    return nullptr;
  Value element =
      restore(scope, isAside ? scope.readAside(view, side) : scope.read(view),
              value.getType());
  auto gather = value.getDefiningOp<GatherOp>();
  if (!gather)
    return element;
  Value position = scope.values.get(gather.getPosition());
  Value inside = arith::CmpIOp::create(scope.b, arith::CmpIPredicate::ult,
                                       position, scope.width());
  return scope.f.select(inside, element, scope.f.like(element, NAN));
}

/// Finishes a scope over the rows, with a new output for each value.
Views LinalgEmitter::store(Scope &scope, ValueRange perRow) {
  for (Value value : perRow)
    scope.update(space.allocate(value.getType(), rowDims));
  return scope.finish(perRow);
}

Views LinalgEmitter::startMaxima(const Sweep &sweep) {
  return llvm::map_to_vector(sweep.maxima, [&](const Sweep::Maximum &maximum) {
    return space.fill(space.b.getFloatAttr(maximum.score.getType(), -kInfinity),
                      rowDims);
  });
}

/// The order of a linalg reduction is open, and a long run of f32 additions
/// would lose more than the numerical contract allows.
View LinalgEmitter::startSum(const Sweep::Sum &sum) {
  Type type =
      options.wideSums && !sum.position ? space.b.getF64Type() : sum.type;
  bool isWide = sum.weight && variation.variesOnSide(sum.weight);
  return space.fill(space.b.getFloatAttr(type, 0), isWide ? listDims : rowDims);
}

Views LinalgEmitter::emitMaxima(const Sweep &sweep, const Window &window,
                                Views start) {
  start = start.empty() ? startMaxima(sweep) : start;
  Scope scope(*this, elementDims, window);
  Values next;
  for (auto [maximum, view] : llvm::zip(sweep.maxima, start)) {
    Value score = scope.values.get(maximum.score);
    next.push_back(scope.f.max(score, scope.update(view)));
  }
  return scope.finish(next);
}

/// One term of each sum, relative to the pivots of `maxima`.
Values LinalgEmitter::emitTerms(Scope &scope, const Sweep &sweep,
                                const Views &maxima) {
  Values pivots = llvm::map_to_vector(
      scope.read(maxima), [&](Value max) { return scope.f.pivot(max); });
  return scope.getMerger(sweep).emitSums(RegisterSlice{&scope.values, true},
                                         pivots,
                                         /*kept=*/nullptr);
}

Views LinalgEmitter::emitSums(const Sweep &sweep, const Window &window,
                              const Views &maxima, Views start) {
  for (const Sweep::Sum &sum : llvm::drop_begin(sweep.sums, start.size()))
    start.push_back(startSum(sum));
  Scope scope(*this, elementDims, window);
  FloatBuilder &f = scope.f;
  Values terms = emitTerms(scope, sweep, maxima);
  for (auto [sum, term, view] : llvm::zip(sweep.sums, terms, start)) {
    if (sum.position) {
      Value position = scope.values.get(sum.position);
      Value hit = arith::CmpIOp::create(scope.b, arith::CmpIPredicate::eq,
                                        scope.column(), position);
      term = f.select(hit, scope.values.get(sum.weight), term);
    }
    Value total = scope.update(view);
    term = f.add(f.convert(term, total.getType()), total);
  }
  return scope.finish(terms);
}

/// One step of the online recurrence, which the merger writes. It is cut in two
/// where it asks for the tile's sums, since those take a loop of their own.
Views LinalgEmitter::emitStep(const Sweep &sweep, const Window &window,
                              const Views &carried) {
  Views tops = emitMaxima(sweep, window);

  Scope before(*this, rowDims);
  Values pivots, old = before.read(carried);
  Merger opening = before.getMerger(sweep);
  opening.advance(old, before.read(tops), [&](ValueRange asked) {
    pivots = asked;
    return opening.getIdentity().sums;
  });
  Views sums = emitSums(sweep, window, store(before, pivots));

  Scope after(*this, rowDims);
  Values own = after.read(sums), state = after.update(carried);
  for (auto [sum, value] : llvm::zip(sweep.sums, own))
    value = restore(after, value, sum.type);
  Merger closing = after.getMerger(sweep);
  return after.finish(closing.advance(state, after.read(tops),
                                      [&](ValueRange) { return own; }));
}

/// The maxima, and then the sums.
Views LinalgEmitter::emitOnline(const Sweep &sweep) {
  Scope first(*this, rowDims);
  Views carried = space.forEachTile(
      options.tile, store(first, first.getMerger(sweep).begin()),
      [&](const Window &window, const Views &state) {
        return emitStep(sweep, window, state);
      });
  Scope last(*this, rowDims);
  Merger merger = last.getMerger(sweep);
  return store(last, merger.finish(last.read(carried)).flatten());
}

/// Whether one (value, position) ranks before another.
static Value precedes(Generic &generic, ValueRange x, ValueRange y) {
  using enum arith::CmpFPredicate;
  ImplicitLocOpBuilder &b = generic.b;
  auto reaches = [&](Value value, Value other) -> Value {
    Value isNaN = arith::CmpFOp::create(b, UNO, value, value);
    return arith::OrIOp::create(b, isNaN,
                                arith::CmpFOp::create(b, OGE, value, other));
  };
  Value isEarlier =
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, x[1], y[1]);
  Value wins = reaches(x[0], y[0]), loses = reaches(y[0], x[0]);
  Value isTie = arith::AndIOp::create(b, wins, loses);
  return generic.f.select(isTie, isEarlier, wins);
}

/// The (value, position) that ranks next after the last of `list`.
Views LinalgEmitter::findNext(LargestOp largest, const Views &list) {
  Scope rows(*this, rowDims);
  Type type = largest.getValue().getType(), i64 = rows.b.getI64Type();
  Views start =
      store(rows, {rows.readAside(list[0], ownPlace - 1),
                   rows.readAside(list[1], ownPlace - 1),
                   rows.f.constant(type, -kInfinity),
                   arith::IndexCastOp::create(rows.b, i64, rows.width())});

  Scope scope(*this, elementDims);
  Values own{scope.values.get(largest.getValue()),
             arith::IndexCastOp::create(scope.b, i64, scope.column())};
  Values taken = scope.read({start[0], start[1]});
  Values best = scope.update({start[2], start[3]});
  Value isLeft = precedes(scope, taken, own);
  Value wins =
      arith::AndIOp::create(scope.b, isLeft, precedes(scope, own, best));
  return scope.finish({scope.f.select(wins, own[0], best[0]),
                       scope.f.select(wins, own[1], best[1])});
}

/// An arg-max for each place. It also fills the places after its own, so the
/// list always ends in the last element taken, and at first in one that ranks
/// before all.
void LinalgEmitter::emitRanking(LargestOp largest) {
  Builder &b = space.b;
  Views list{
      space.fill(b.getFloatAttr(largest.getValue().getType(), NAN), listDims),
      space.fill(b.getI64IntegerAttr(-1), listDims)};
  list = space.loop(
      b.getIndexAttr(op.getSideSize()), 1, list,
      [&](Value place, const Views &old) {
        Views next = findNext(largest, old);
        Scope scope(*this, listDims);
        Values found = scope.read(next), held = scope.update(old);
        Value isOpen =
            arith::CmpIOp::create(scope.b, arith::CmpIPredicate::uge,
                                  scope.index(largest.getDim()), place);
        return scope.finish({scope.f.select(isOpen, found[0], held[0]),
                             scope.f.select(isOpen, found[1], held[1])});
      });
  stored[largest.getResult()] = list[0];
  stored[largest.getPosition()] = list[1];
}

void LinalgEmitter::emitSweep(Sweep sweep) {
  for (LargestOp largest : std::exchange(sweep.rankings, {}))
    emitRanking(largest);
  for (ThresholdOp threshold : sweep.thresholds)
    emitThreshold(threshold);
  for (ChoiceOp choice : sweep.choices)
    emitChoice(choice);
  Views results;
  bool isOnline = options.tile > 0 && !op.contracts() &&
                  !(sweep.maxima.empty() && sweep.sums.empty());
  // Where no pivot moves, no sum is needed to correct another.
  if (!isOnline)
    llvm::erase_if(sweep.sums,
                   [](const Sweep::Sum &sum) { return sum.results.empty(); });
  if (isOnline) {
    results = emitOnline(sweep);
  } else if (op.contracts()) {
    results = emitContraction(sweep);
  } else {
    results = emitMaxima(sweep, Window());
    results.append(emitSums(sweep, Window(), results));
  }
  const View *view = results.begin();
  auto bind = [&](const auto &reduction) {
    for (Value result : reduction.results)
      stored[result] = *view;
    ++view;
  };
  llvm::for_each(sweep.maxima, bind);
  llvm::for_each(sweep.sums, bind);
}

/// The assertions have an op of their own, so that the others can be vectorized
/// and fused. Nothing reads its output.
void LinalgEmitter::emitChecks() {
  Scope scope(*this, listDims);
  for (CheckIndexOp check : op.getOps<CheckIndexOp>()) {
    IndexTest test = emitIndexTest(scope.b, check, scope.values, ownPlace);
    cf::AssertOp::create(scope.b, (!Bool(scope.b, test.fails)).emit(scope.b),
                         check.getMessage());
  }
  Type byte = scope.b.getI8Type();
  scope.update(space.allocate(byte, listDims));
  scope.finish(Int(0).emit(scope.b, byte));
}

/// Writes all outputs that span `span` in one op, so that one may replace an
/// input.
void LinalgEmitter::emitOutputs(const DimSet &span, Values &results) {
  Scope scope(*this, span);
  SmallVector<unsigned> numbers;
  Values yielded;
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    if (results[output] || op.getSpan(operand) != span)
      continue;
    numbers.push_back(output);
    yielded.push_back(scope.values.get(value, ownPlace));
    scope.update(space.getOperand(operand));
  }
  for (auto [output, view] : llvm::zip(numbers, scope.finish(yielded)))
    results[output] = view.data;
}

/// (D3) and (D7), for a width that is not static. They are no rules of
/// linalg's.
static void assertWidth(RowsOp op) {
  bool ranks = !op.getOps<LargestOp>().empty();
  if (!(ranks || op.selects()) || op.getStaticWidth() >= 0)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Indexing indexing(op);
  Value width = arith::ConstantIndexOp::create(b, 1);
  for (int64_t axis : op.getAxes())
    width = b.createOrFold<arith::MulIOp>(
        getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                        indexing.emitSize(b, axis)),
        width);
  if (ranks)
    cf::AssertOp::create(b, (op.getSideSize() <= Int(b, width)).emit(b),
                         "a row of top-k has fewer than k elements");
  if (op.selects())
    cf::AssertOp::create(b, (Int(b, width) <= kMaxSelectedWidth).emit(b),
                         "a row that selects has more than 2^24 elements");
}

Values LinalgEmitter::emit() {
  if (op.contracts() && options.tile == 0)
    emitScores(Window());
  for (const Sweep &sweep : planSweeps(op, variation))
    emitSweep(sweep);
  if (op.hasChecks())
    emitChecks();
  Values results(op.getOutputs().size());
  for (const DimSet &span : {elementDims, listDims, rowDims})
    emitOutputs(span, results);
  space.finish();
  results.resize(op.getNumResults());
  return results;
}

namespace {
struct RowsToLinalg : softmax::impl::RowsToLinalgPassBase<RowsToLinalg> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](RowsOp op) {
      Operation *before = op->getPrevNode();
      expandSurveys(op);
      assertWidth(op);
      op->replaceAllUsesWith(LinalgEmitter(op, {tile, wideSums}).emit());
      // The host compiler does not know our dialect.
      for (Operation *made = op; made != before; made = made->getPrevNode())
        made->walk([](math::ExpOp exp) {
          exp->removeDiscardableAttr(kSmallArgument);
        });
      op.erase();
    });
  }
};
} // namespace
