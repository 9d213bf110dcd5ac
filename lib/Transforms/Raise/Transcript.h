// Writes the nodes of a trace into a row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_TRANSCRIPT_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_TRANSCRIPT_H

#include "Trace.h"

namespace mlir::softmax {

class Transcript {
public:
  /// The program ranges over `dims` of the domain, and goes before `anchor`. If
  /// it `contracts`, they end in the key, the depth and the features.
  Transcript(const Graph &graph, const SplitDomain &domain, const Trace &trace,
             Operation *anchor, ArrayRef<unsigned> dims, bool contracts);

  /// The tensors of `outputs`, from one program. Empty if none is legal.
  Results emit(ArrayRef<const Node *> outputs, Location loc);

private:
  /// A position, as that of a tensor with a dimension for each digit.
  struct Layout {
    SmallVector<ReassociationIndices> groups;
    AffineMap map;
  };

  unsigned getPlace(unsigned dim) const {
    return llvm::find(dims, dim) - dims.begin();
  }
  Layout getLayout(const Position &position) const;
  OpFoldResult emitSize(unsigned dim);
  SmallVector<OpFoldResult> emitSizes(const Position &position, Value model);
  void write(const Position &position, Type element, Value value);

  Value get(const Node &node);
  Value read(const Node &node);
  Value emitIndex(const Digits &digits);
  Value emitScalar(const Node &node, Value scalar, Promoter &body,
                   ArrayRef<Value> stored);
  Value store(const Node &node, Value scalar);
  Value emitCode(const Node &node);
  Value emitDot(Value term);
  Value emitSoftmax(const Node &node);

  const Graph &graph;
  const SplitDomain &domain;
  const Trace &trace;
  Operation *anchor;
  SmallVector<unsigned> dims;
  RowsBuilder builder;
  DenseMap<const Node *, Value> elements;
  /// Whether the dot product, or a program that this one reads, could not be
  /// built.
  bool hasFailed = false;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_TRANSCRIPT_H
