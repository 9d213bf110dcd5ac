#include "Divisions.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Dialect/Variation.h"

using namespace mlir;
using namespace mlir::softmax;

bool softmax::isIntegerDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp,
             arith::CeilDivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
             arith::RemUIOp>(op);
}

static Value compareToZero(ImplicitLocOpBuilder &b,
                           arith::CmpIPredicate predicate, Value divisor) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(divisor.getType()));
  return arith::CmpIOp::create(b, predicate, divisor, zero);
}

static void assertNotZero(ImplicitLocOpBuilder &b, Operation *division,
                          Value divisor) {
  cf::AssertOp::create(
      b, compareToZero(b, arith::CmpIPredicate::ne, divisor),
      (division->getName().getStringRef() + ": division by 0").str());
}

static void assertBefore(Operation *place, Operation *division) {
  ImplicitLocOpBuilder b(division->getLoc(), place);
  assertNotZero(b, division, division->getOperand(1));
}

/// A program that contracts holds no checks, so a loop before it computes the
/// divisor again, over the dimensions that this varies along.
static LogicalResult checkBeforeContraction(RowsOp rows, Operation *division) {
  Value divisor = division->getOperand(1);
  SetVector<Operation *> slice;
  BackwardSliceOptions options(
      [&](Operation *op) { return op->getParentOp() == rows; });
  options.inclusive = options.omitBlockArguments = true;
  if (failed(getBackwardSlice(divisor, &slice, options)) ||
      llvm::any_of(slice, [](Operation *op) {
        return isa<DotOp>(op) || op->hasTrait<Reduction>();
      }))
    return emitError(division->getLoc())
           << "cannot check this divisor for 0: in attention, it must not "
              "depend on the dot product or on a reduction";

  ImplicitLocOpBuilder b(division->getLoc(), rows);
  Indexing indexing(rows);
  DimSet dims = Variation(rows).getDims(divisor);
  llvm::SmallBitVector unused(indexing.getRank(), true);
  SmallVector<OpFoldResult> sizes;
  DenseMap<int64_t, unsigned> loops;
  for (unsigned dim : dims.set_bits()) {
    unused.reset(dim);
    loops[dim] = sizes.size();
    sizes.push_back(indexing.emitSize(b, dim));
  }
  IRMapping copies;
  for (Operation *op : slice)
    if (auto size = dyn_cast<SizeOp>(op))
      copies.map(size.getResult(),
                 getValueOrCreateConstantIndexOp(
                     b, b.getLoc(), indexing.emitSize(b, size.getDim())));
  SmallVector<Value> arguments, inputs;
  SmallVector<AffineMap> maps;
  for (BlockArgument argument : rows.getBody()->getArguments()) {
    if (argument != divisor &&
        llvm::none_of(argument.getUsers(),
                      [&](Operation *user) { return slice.contains(user); }))
      continue;
    arguments.push_back(argument);
    inputs.push_back(rows.getInputs()[argument.getArgNumber()]);
    maps.push_back(compressDims(rows.getMap(argument.getArgNumber()), unused));
  }
  maps.push_back(b.getMultiDimIdentityMap(sizes.size()));
  Value init = tensor::EmptyOp::create(b, sizes, b.getI8Type());
  linalg::GenericOp::create(
      b, init.getType(), inputs, init, maps,
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &builder, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder inner(loc, builder);
        copies.map(arguments, elements.drop_back());
        for (Operation *op : slice) {
          if (auto index = dyn_cast<IndexOp>(op))
            copies.map(index.getResult(), linalg::IndexOp::create(
                                              inner, loops.at(index.getDim())));
          else if (!isa<SizeOp>(op))
            inner.clone(*op, copies);
        }
        assertNotZero(inner, division, copies.lookup(divisor));
        linalg::YieldOp::create(
            inner, Value(arith::ConstantIntOp::create(inner, 0, 8)));
      });
  return success();
}

/// A check is made once per row, so the zeros of a row are gathered first. That
/// also leaves out the lanes past the row's end.
static void checkInRows(RowsOp rows, Operation *division) {
  ImplicitLocOpBuilder b(division->getLoc(), division);
  Value divisor = division->getOperand(1);
  Value passes = compareToZero(b, arith::CmpIPredicate::ne, divisor);
  if (Variation variation(rows); variation.variesInRow(divisor)) {
    auto number = [&](float value) -> Value {
      return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
    };
    Value none = number(0);
    Value zeros = arith::SelectOp::create(b, passes, none, number(1));
    if (variation.variesOnSide(divisor))
      zeros = SideSumOp::create(b, zeros, rows.getSide().front());
    Value most = MaxOp::create(b, zeros);
    passes = arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, most, none);
  }
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  Value zero = index(0), one = index(1);
  CheckIndexOp::create(b, "division by 0: the divisor's magnitude is", zero,
                       one, index(INT64_MAX), /*unless=*/passes);
}

/// The code goes on after a check, and also computes lanes past a row's end. A
/// division by 0 or one that overflows would be undefined, so it divides by 1.
static void defuse(Operation *division) {
  using enum arith::CmpIPredicate;
  ImplicitLocOpBuilder b(division->getLoc(), division);
  Value divisor = division->getOperand(1);
  Type type = divisor.getType();
  unsigned bits = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                 : type.getIntOrFloatBitWidth();
  auto constant = [&](const APInt &number) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, number));
  };
  Value isUndefined = compareToZero(b, eq, divisor);
  if (!isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(division)) {
    Value isLeast =
        arith::CmpIOp::create(b, eq, division->getOperand(0),
                              constant(APInt::getSignedMinValue(bits)));
    Value negates = arith::CmpIOp::create(b, eq, divisor,
                                          constant(APInt::getAllOnes(bits)));
    isUndefined = arith::OrIOp::create(
        b, isUndefined, arith::AndIOp::create(b, isLeast, negates));
  }
  division->setOperand(1, arith::SelectOp::create(b, isUndefined,
                                                  constant(APInt(bits, 1)),
                                                  divisor));
}

LogicalResult softmax::addDivisorChecks(func::FuncOp func) {
  SmallVector<Operation *> divisions;
  func.walk([&](Operation *op) {
    // Those outside of bodies compute sizes, and are checked with them.
    if (isIntegerDivision(op) && op->getParentOp() != func &&
        !matchPattern(op->getOperand(1), m_NonZero()))
      divisions.push_back(op);
  });
  for (Operation *division : divisions) {
    auto rows = dyn_cast<RowsOp>(division->getParentOp());
    if (!rows)
      assertBefore(division, division);
    else if (division->getOperand(1).getParentBlock() != rows.getBody())
      assertBefore(rows, division);
    else if (!rows.contracts())
      checkInRows(rows, division);
    else if (failed(checkBeforeContraction(rows, division)))
      return failure();
    defuse(division);
  }
  return success();
}
