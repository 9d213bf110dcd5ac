#include "Divisions.h"

#include "PlainSchedule.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Dialect/Forms.h"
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

static std::string describeFault(Operation *division) {
  return (division->getName().getStringRef() + ": division by 0").str();
}

static void assertNotZero(ImplicitLocOpBuilder &b, Operation *division,
                          Value divisor) {
  cf::AssertOp::create(b, compareToZero(b, arith::CmpIPredicate::ne, divisor),
                       describeFault(division));
}

static void assertBefore(Operation *place, Operation *division) {
  ImplicitLocOpBuilder b(division->getLoc(), place);
  assertNotZero(b, division, division->getOperand(1));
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
  CheckIndexOp::create(b, describeFault(division), /*unless=*/passes);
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

void softmax::addDivisorChecks(func::FuncOp func) {
  SmallVector<Operation *> divisions;
  func.walk([&](Operation *op) {
    // Those outside of bodies compute sizes, and are checked with them.
    if (isIntegerDivision(op) && op->getParentOp() != func &&
        !controlsTensors(op->getParentOp()) &&
        !matchPattern(op->getOperand(1), m_NonZero()))
      divisions.push_back(op);
  });
  for (Operation *division : divisions) {
    auto rows = dyn_cast<RowsOp>(division->getParentOp());
    if (!rows)
      assertBefore(division, division);
    else if (division->getOperand(1).getParentBlock() != rows.getBody())
      assertBefore(rows, division);
    else if (getForm(rows) == Form::Rows)
      checkInRows(rows, division);
    else
      visitElements(division->getOpOperand(1),
                    [&](ImplicitLocOpBuilder &b, Value divisor) {
                      assertNotZero(b, division, divisor);
                    });
    defuse(division);
  }
}
