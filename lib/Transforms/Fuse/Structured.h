// An op on tensors, as scalar code that a row program can hold.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_STRUCTURED_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_STRUCTURED_H

#include "Promoter.h"

namespace mlir::softmax {

/// It describes only the results that are used, so an argmax that nothing reads
/// does not count.
struct Structured {
  enum class Kind : uint8_t {
    /// A linalg op, an arith or math op on tensors, or a splat.
    Upstream,
    /// A row program that has a form and no schedule.
    Program,
    /// `softmax.softmax`, which has no code.
    Softmax
  };

  static std::optional<Structured> analyze(Operation *op);

  /// An operand whose elements the code sees as `element`, or if that is null
  /// as the operand itself.
  struct Read {
    /// The use, since its value may be replaced later.
    OpOperand *operand;
    Value element;
    /// Null for a scalar.
    AffineMap map;

    Value getTensor() const { return operand->get(); }
    Value getElement() const { return element ? element : getTensor(); }
  };
  /// A reduction combines `element` over its reduced loops into `start`.
  struct Result {
    OpResult tensor;
    AffineMap map;
    Value element;
    Operation *combiner = nullptr;
    OpOperand *start = nullptr;
  };

  /// Whether it is an op of the host compiler, or describes one.
  bool isForeign() const { return kind != Kind::Program || op->hasAttr(kNode); }
  bool spansAllLoops(AffineMap map) const;
  bool takesExponential() const {
    return kind == Kind::Softmax ||
           llvm::any_of(code, llvm::IsaPred<math::ExpOp, math::Exp2Op>);
  }
  bool sums() const {
    return kind == Kind::Softmax || llvm::any_of(code, llvm::IsaPred<SumOp>) ||
           llvm::any_of(results, [](const Result &result) {
             return isa_and_present<arith::AddFOp>(result.combiner);
           });
  }
  /// Whether its one result has the elements of its one operand.
  bool isCopy() const {
    return code.empty() && !reduces() && reads.size() == 1 && reads[0].map &&
           results.size() == 1 && results[0].element == reads[0].element;
  }
  bool reduces() const {
    return reduced.any() || reductions > 0 || !side.empty();
  }
  /// Whether it reduces loops of size 1 only, as JAX's gradients do. Among
  /// other reductions, it then counts as elementwise.
  bool reducesOneElement() const {
    return kind == Kind::Upstream && reduces() && getLongReductions().empty();
  }
  /// The reduced loops that are not of size 1.
  SmallVector<unsigned> getLongReductions() const {
    return llvm::filter_to_vector(
        reduced.set_bits(), [&](unsigned loop) { return sizes[loop] != 1; });
  }
  /// Null for a result that is not used.
  const Result *findResult(Value tensor) const {
    const auto *found = llvm::find_if(
        results, [&](const Result &result) { return result.tensor == tensor; });
    return found == results.end() ? nullptr : found;
  }

  /// The code and the reads that the scalar `wanted` needs, beside `known`.
  Structured keepOnly(Value wanted, ArrayRef<Value> known = {}) const;

  /// Gives `body` a copy of each scalar. `emitIndex` takes a loop.
  void emitCode(Promoter &body, function_ref<Value(const Read &)> readElement,
                function_ref<Value(unsigned)> emitIndex) const;

  Operation *op;
  Kind kind = Kind::Upstream;
  /// By loop. A size is dynamic where no operand has a static one.
  SmallVector<int64_t> sizes;
  DimSet reduced;
  SmallVector<int64_t, 2> side;
  unsigned reductions = 0;
  /// Whether it checks an index, and the loops that its checks vary along.
  bool isChecked = false;
  DimSet checked;
  SmallVector<Read, 2> reads;
  SmallVector<Result, 1> results;
  SmallVector<Operation *> code;
  /// Scalars from outside the op.
  SmallVector<Value> captured;
};

/// Puts a row program that gives the used results of an upstream op before it.
/// Null if none is legal.
RowsOp convertToRows(const Structured &op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_STRUCTURED_H
