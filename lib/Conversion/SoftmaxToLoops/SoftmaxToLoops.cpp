// --softmax-to-loops: a loop over rows, and in it a loop for each sweep.

#include "../Common/Domain.h"
#include "../Common/Entry.h"
#include "../Common/Merge.h"
#include "../Foreign/Foreign.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Conversion/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_TOLOOPSPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

class LoopEmitter {
public:
  explicit LoopEmitter(RowsOp op)
      : op(op), b(op.getLoc(), op), variation(op), domain(b, op) {}

  void emit() {
    emitFor(b, 0, domain.rows, 1, [&](const Int &row) {
      Position position(domain.sizes.size());
      domain.delinearize(row, domain.rowDims, position);
      emitRow(position);
    });
  }

private:
  void emitRow(const Position &first);
  Evaluator evaluateAt(const Position &position, const Evaluator *row);
  Position moveTo(Position position, const Int &column);
  Position moveAside(Position position, int64_t side);
  Value gather(const Sweep::Sum &sum, const Position &first, Evaluator &row);
  Values getIndices(unsigned operand, const Position &position);
  void store(Evaluator &evaluator, const Position &position, bool perElement);

  RowsOp op;
  ImplicitLocOpBuilder b;
  Variation variation;
  Domain domain;
};

} // namespace

Position LoopEmitter::moveTo(Position position, const Int &column) {
  domain.delinearize(column, domain.reducedDims, position);
  return position;
}

Position LoopEmitter::moveAside(Position position, int64_t side) {
  for (int64_t dim : op.getSide())
    position[dim] = side;
  return position;
}

Values LoopEmitter::getIndices(unsigned operand, const Position &position) {
  return llvm::map_to_vector(op.getMap(operand).getResults(),
                             [&](AffineExpr e) {
                               auto dim = dyn_cast<AffineDimExpr>(e);
                               return (dim ? position[dim.getPosition()] : 0)
                                   .emit(b, b.getIndexType());
                             });
}

Evaluator LoopEmitter::evaluateAt(const Position &position,
                                  const Evaluator *row) {
  auto leaf = [this, element = position](Value value, int64_t side) -> Value {
    Position position = moveAside(element, side);
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      unsigned input = argument.getArgNumber();
      return memref::LoadOp::create(b, op.getOperand(input),
                                    getIndices(input, position));
    }
    if (auto index = value.getDefiningOp<IndexOp>())
      return position[index.getDim()].emit(b, b.getIndexType());
    if (auto size = value.getDefiningOp<SizeOp>())
      return domain.sizes[size.getDim()].emit(b, b.getIndexType());
    return nullptr;
  };
  return {b, op, variation, /*lanes=*/1, leaf, row};
}

/// Computes every result before storing any: an output may replace an input.
void LoopEmitter::store(Evaluator &evaluator, const Position &position,
                        bool perElement) {
  SmallVector<std::tuple<unsigned, int64_t, Value>> results;
  for (auto [output, value] : llvm::enumerate(op.getYielded())) {
    unsigned operand = op.getInputs().size() + output;
    if (op.spansRows(operand) == perElement)
      for (int64_t side = 0; side < op.getSideSize(operand); ++side)
        results.emplace_back(operand, side, evaluator.get(value, side));
  }
  for (auto [operand, side, value] : results)
    memref::StoreOp::create(b, value, op.getOperand(operand),
                            getIndices(operand, moveAside(position, side)));
}

Value LoopEmitter::gather(const Sweep::Sum &sum, const Position &first,
                          Evaluator &row) {
  Int column(b, row.get(sum.position));
  auto read = [&]() -> Values {
    return {evaluateAt(moveTo(first, column.assume(0, Int::kMax)), &row)
                .get(sum.weight)};
  };
  Value outside = FloatBuilder(b).constant(sum.type, NAN);
  return emitIfElse(b, domain.hasColumn(column), read, outside).front();
}

void LoopEmitter::emitRow(const Position &first) {
  Evaluator row = evaluateAt(first, nullptr);
  unsigned depth = 0;
  row.emitRowValues(depth);
  for (const Sweep &sweep : planSweeps(op, variation)) {
    // The online recurrence, with chunks of one element.
    Merger merger(b, sweep, row, [&](const Sweep::Sum &sum) {
      return gather(sum, first, row);
    });
    Values last =
        emitFor(b, 0, domain.width, 1, merger.begin(),
                [&](const Int &column, ValueRange state) {
                  Evaluator element = evaluateAt(moveTo(first, column), &row);
                  return merger.step(
                      state, Tile{&element, true, [&] { return column; }});
                });
    merger.bind(merger.finish(last));
    row.emitRowValues(++depth);
  }
  if (writesRows(op))
    emitFor(b, 0, domain.width, 1, [&](const Int &column) {
      Position position = moveTo(first, column);
      Evaluator element = evaluateAt(position, &row);
      store(element, position, /*perElement=*/true);
    });
  store(row, first, /*perElement=*/false);
}

namespace {
struct ToLoops : softmax::impl::ToLoopsPassBase<ToLoops> {
  void runOnOperation() override {
    auto lowerRows = [](RowsOp op) {
      LoopEmitter(op).emit();
      return success();
    };
    auto lowerLoops = [](Operation *op) -> LogicalResult {
      return lowerToLoops(op);
    };
    if (failed(lowerEntries(getOperation(), lowerRows, lowerLoops)))
      signalPassFailure();
  }
};
} // namespace
