#include "IndexChecks.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Int.h"

using namespace mlir;
using namespace mlir::softmax;

IndexTest softmax::emitIndexTest(ImplicitLocOpBuilder &b, CheckIndexOp check,
                                 Evaluator &values, int64_t side) {
  using enum arith::CmpIPredicate;
  FloatBuilder f(b);
  auto isLiable = [&]() -> Value {
    Value isExempt = values.get(check.getUnless(), side);
    Value all = f.broadcast(Bool(true).emit(b), values.getLanes());
    return arith::XOrIOp::create(b, isExempt, all);
  };
  if (!check.getIndex())
    return {isLiable(), {}};
  Value index = values.get(check.getIndex(), side);
  Value high = values.get(check.getHigh(), side);
  Value low = check.getLow() ? values.get(check.getLow(), side)
                             : f.broadcast(arith::ConstantIndexOp::create(b, 0),
                                           values.getLanes());
  Value fails;
  if (!check.getLow() && check.getHigh().getDefiningOp<SizeOp>()) {
    // No size is negative. A gather makes the same comparison.
    fails = arith::CmpIOp::create(b, uge, index, high);
  } else {
    Value isBelow = arith::CmpIOp::create(b, slt, index, low);
    Value isAbove = arith::CmpIOp::create(b, sge, index, high);
    fails = arith::OrIOp::create(b, isBelow, isAbove);
  }
  if (check.getUnless())
    fails = arith::AndIOp::create(b, fails, isLiable());
  return {fails, {index, low, high}};
}

static IndexTest getEarlierFailure(ImplicitLocOpBuilder &b,
                                   const IndexTest &first,
                                   const IndexTest &second) {
  IndexTest earlier{arith::OrIOp::create(b, first.fails, second.fails), {}};
  for (auto [own, other] : llvm::zip(first.numbers, second.numbers))
    earlier.numbers.push_back(
        b.createOrFold<arith::SelectOp>(first.fails, own, other));
  return earlier;
}

static IndexTest getLane(ImplicitLocOpBuilder &b, const IndexTest &test,
                         int64_t lane) {
  if (!isa<VectorType>(test.fails.getType()))
    return test;
  auto extract = [&](Value all) {
    return b.createOrFold<vector::ExtractOp>(all, lane);
  };
  return {extract(test.fails), llvm::map_to_vector(test.numbers, extract)};
}

void softmax::emitIndexFailure(ImplicitLocOpBuilder &b, StringRef message,
                               ArrayRef<IndexTest> tests) {
  Value any = tests.front().fails;
  for (const IndexTest &test : tests.drop_front())
    any = arith::OrIOp::create(b, any, test.fails);
  int64_t lanes = countLanes(any.getType());
  if (isa<VectorType>(any.getType()))
    any = vector::ReductionOp::create(b, vector::CombiningKind::OR, any);

  emitIf(b, Bool(b, any), [&] {
    IndexTest ofRow = tests.front();
    for (const IndexTest &test : tests.drop_front())
      ofRow = getEarlierFailure(b, ofRow, test);
    IndexTest found = getLane(b, ofRow, 0);
    for (int64_t lane = 1; lane < lanes; ++lane)
      found = getEarlierFailure(b, found, getLane(b, ofRow, lane));
    BadIndexOp::create(b, message, found.numbers);
  });
}

void softmax::emitIndexChecks(ImplicitLocOpBuilder &b, RowsOp op,
                              Evaluator &row) {
  for (CheckIndexOp check : op.getOps<CheckIndexOp>()) {
    SmallVector<IndexTest> tests;
    for (int64_t side = 0; side < op.getSideSize(); ++side)
      tests.push_back(emitIndexTest(b, check, row, side));
    emitIndexFailure(b, check.getMessage(), tests);
  }
}
