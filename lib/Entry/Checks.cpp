// What each op needs of sizes that are known only at run time.

#include "../Codegen/KeyRange.h"
#include "Divisions.h"
#include "Entry.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Analysis/Deep.h"
#include "softmax/Analysis/Tiled.h"
#include "softmax/Support/Int.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

static void expectSize(ImplicitLocOpBuilder &b, Value tensor, unsigned dim,
                       Value expected) {
  Value found = b.createOrFold<tensor::DimOp>(tensor, dim);
  ExpectSizeOp::create(b, found, expected, /*input=*/-1, dim);
}

/// The verifier compares static sizes; this does so for all others.
static void expectOneDomain(RowsOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (auto [dim, known] : llvm::enumerate(op.getStaticDomain())) {
    Value size;
    if (ShapedType::isStatic(known))
      size = arith::ConstantIndexOp::create(b, known);
    for (auto [operand, tensor] : llvm::enumerate(op.getOperands())) {
      std::optional<unsigned> own = op.getOperandDim(operand, dim);
      if (own && size)
        expectSize(b, tensor, *own, size);
      else if (own)
        size = tensor::DimOp::create(b, tensor, *own);
    }
  }
}

/// (D3) and (D7), for a width that is not static.
static void expectWidth(RowsOp rows) {
  auto rankings = rows.getOps<LargestOp>();
  if (rankings.empty() && !rows.selects())
    return;
  ImplicitLocOpBuilder b(rows.getLoc(), rows);
  Value width = arith::ConstantIndexOp::create(b, 1);
  for (int64_t axis : rows.getAxes()) {
    auto [operand, dim] = rows.findOperandDim(axis);
    width = b.createOrFold<arith::MulIOp>(
        width, tensor::DimOp::create(b, rows.getOperand(operand), dim));
  }
  // A position that is narrowed to 32 bits must not turn negative.
  int64_t most = rows.selects() ? kMaxSelectedWidth : kMaxRankedWidth;
  for (LargestOp largest : rankings)
    for (Operation *user : largest.getPosition().getUsers())
      if (isa<arith::IndexCastOp>(user) &&
          user->getResult(0).getType().isInteger(32))
        most = std::min(most, kMaxRankedWidth / 2);
  ExpectWidthOp::create(b, width, rankings.empty() ? 0 : rows.getSideSize(),
                        most);
}

static void expectCastable(tensor::CastOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (auto [dim, size] : llvm::enumerate(op.getType().getShape()))
    if (ShapedType::isStatic(size))
      expectSize(b, op.getSource(), dim,
                 arith::ConstantIndexOp::create(b, size));
}

static void expectExpandable(tensor::ExpandShapeOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value product = arith::ConstantIndexOp::create(b, 1);
    for (int64_t part : group)
      product = arith::MulIOp::create(
          b, product,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[part]));
    expectSize(b, op.getSrc(), dim, product);
  }
}

static Int toInt(ImplicitLocOpBuilder &b, OpFoldResult number) {
  std::optional<int64_t> known = getConstantIntValue(number);
  return known ? Int(*known) : Int(b, cast<Value>(number));
}

static void expect(ImplicitLocOpBuilder &b, const Bool &holds, Operation *op,
                   StringRef problem) {
  if (!holds.isTrue())
    cf::AssertOp::create(b, holds.emit(b),
                         (op->getName().getStringRef() + ": " + problem).str());
}

/// Attention counts keys and queries in 32 bits.
static void expectCountable(RowsOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto count = [&](const DimSet &dims) {
    Int product = 1;
    for (int dim : dims.set_bits()) {
      auto [operand, own] = op.findOperandDim(dim);
      Int size = toInt(
          b, tensor::getMixedSize(b, b.getLoc(), op.getOperand(operand), own));
      product = min(product * min(size, kMaxQueries + 1), kMaxQueries + 1);
    }
    return product;
  };
  DimSet keys = op.getReducedDims();
  if (std::optional<Tiled> tiled = Tiled::match(op))
    keys.set(tiled->columnDim);
  else if (std::optional<Deep> deep = Deep::match(op))
    keys.set(deep->columns.dim);
  expect(b, count(keys) <= kMaxKeys, op, "expected at most 2^30 keys");
  expect(b, count(op.getRowDims() & ~keys) <= kMaxQueries, op,
         "expected at most 2^30 queries in all");
}

static Bool isIndexOf(ImplicitLocOpBuilder &b, const Int &index, Value tensor,
                      int64_t dim) {
  Int size = toInt(b, tensor::getMixedSize(b, b.getLoc(), tensor, dim));
  return (0 <= index) & (index < size);
}

/// The least and the greatest value of `expr`, where no loop is empty.
static std::pair<Int, Int> findRange(AffineExpr expr, ArrayRef<Int> loops) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return {0, loops[dim.getPosition()] - 1};
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return {constant.getValue(), constant.getValue()};
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto [low, high] = findRange(binary.getLHS(), loops);
  auto [least, most] = findRange(binary.getRHS(), loops);
  if (expr.getKind() == AffineExprKind::Add)
    return {low + least, high + most};
  // In the other kinds, the right side is a constant.
  if (expr.getKind() == AffineExprKind::Mul)
    return {min(low * most, high * most), max(low * most, high * most)};
  if (expr.getKind() == AffineExprKind::Mod)
    return {0, Int::select(0 <= low, min(high, most - 1), most - 1)};
  Int up = expr.getKind() == AffineExprKind::CeilDiv ? most - 1 : 0;
  auto divide = [&, by = most](const Int &x) {
    return Int::select(0 <= x, max(x, 0) / by, 0 - max(0 - x, 0).ceilDiv(by));
  };
  return {divide(low + up), divide(high + up)};
}

static void expectInsideOperands(linalg::LinalgOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Int> loops;
  Bool isEmpty = false;
  for (const Range &range : op.createLoopRanges(b, b.getLoc())) {
    loops.push_back(toInt(b, range.size));
    isEmpty = isEmpty | loops.back().equals(0);
  }
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        expectSize(b, operand.get(), dim,
                   loops[loop.getPosition()].emit(b, b.getIndexType()));
        continue;
      }
      auto [low, high] = findRange(expr, loops);
      Bool inside = (0 <= low) & isIndexOf(b, high, operand.get(), dim);
      expect(b, isEmpty | inside, op, "an operand is too small for the loops");
    }
  }
}

static void expectInside(OffsetSizeAndStrideOpInterface op, Value whole) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  for (auto [dim, offset, size, stride] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
    Int first = toInt(b, offset), count = toInt(b, size);
    Int last = first + (count - 1) * toInt(b, stride);
    Bool inside = (0 < count) & isIndexOf(b, first, whole, dim);
    inside = inside & isIndexOf(b, last, whole, dim);
    expect(b, count.equals(0) | inside, op, "the slice is out of bounds");
  }
}

static void expectInsertable(tensor::InsertSliceOp op) {
  expectInside(op, op.getDest());
  ImplicitLocOpBuilder b(op.getLoc(), op);
  llvm::SmallBitVector dropped = op.getDroppedDims();
  unsigned own = 0;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
    if (!dropped.test(dim))
      expectSize(b, op.getSource(), own++,
                 getValueOrCreateConstantIndexOp(b, b.getLoc(), size));
}

static void expectNotNegative(Operation *op, ValueRange sizes) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (Value size : sizes)
    if (!isa_and_present<tensor::DimOp, memref::DimOp>(size.getDefiningOp()))
      expect(b, 0 <= toInt(b, size), op, "a size is negative");
}

/// Checks go on after one has failed, so the division must not trap either.
static void expectDivisor(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value divisor = op->getOperand(1);
  if (!divisor.getType().isIntOrIndex())
    return;
  Bool isZero = toInt(b, divisor).equals(0);
  expect(b, !isZero, op, "a size is divided by 0");
  Value one = Int(1).emit(b, divisor.getType());
  op->setOperand(1, arith::SelectOp::create(b, isZero.emit(b), one, divisor));
}

void softmax::addSizeChecks(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([](RowsOp rows) {
        expectOneDomain(rows);
        expectWidth(rows);
        if (getForm(rows) != Form::Rows)
          expectCountable(rows);
      })
      .Case<linalg::LinalgOp>(expectInsideOperands)
      .Case<tensor::CastOp>(expectCastable)
      .Case<tensor::InsertSliceOp>(expectInsertable)
      .Case([](tensor::ExpandShapeOp expand) {
        expectNotNegative(expand, expand.getOutputShape());
        expectExpandable(expand);
      })
      .Case([](tensor::ExtractSliceOp slice) {
        expectInside(slice, slice.getSource());
      })
      .Case([](tensor::EmptyOp empty) {
        expectNotNegative(empty, empty.getDynamicSizes());
      })
      .Default([](Operation *other) {
        if (isIntegerDivision(other))
          expectDivisor(other);
      });
}
