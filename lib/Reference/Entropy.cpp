// Entropy, KL divergence and their gradients.

#include "NamedCall.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

/// A relative error of a probability is an absolute error of its logarithm, so
/// that counts with a magnitude of `1 + |log(p)|`, however close to 0 it is.
static Estimate getLogTerm(const Distribution &p, int64_t column) {
  Estimate logarithm = p.getLogarithm(column);
  logarithm.size += 1;
  return logarithm;
}

Estimate reference::getEntropy(const Distribution &p, Row row) {
  return sumOver(row.size(),
                 [&](int64_t i) { return p.weigh(i, -getLogTerm(p, i)); });
}

Arrays reference::define(EntropyOp op, const NamedCall &call) {
  Array h = call.makePerRow(op);
  call.rows.forEach([&](Row row) {
    call.storeLogarithm(h, row.number,
                        getEntropy(call.getSoftmax(op.getInput(), row), row));
  });
  return listOf(std::move(h));
}

Arrays reference::define(EntropyBackwardOp op, const NamedCall &call) {
  Array dx = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    Distribution p = call.getSoftmax(op.getInput(), row);
    Estimate h = getEntropy(p, row), dy = call.get(op.getGrad(), row.number);
    for (auto [i, index] : llvm::enumerate(row.indices))
      call.storeTerms(dx, index, p.weigh(i, -(getLogTerm(p, i) + h) * dy));
  });
  return listOf(std::move(dx));
}

static Estimate getDivergence(const Distribution &p, const Distribution &q,
                              Row row) {
  return sumOver(row.size(), [&](int64_t i) {
    return p.weigh(i, getLogTerm(p, i) - getLogTerm(q, i));
  });
}

Arrays reference::define(KlDivergenceOp op, const NamedCall &call) {
  Array kl = call.makePerRow(op);
  call.rows.forEach([&](Row row) {
    call.storeTerms(kl, row.number,
                    getDivergence(call.getSoftmax(op.getP(), row),
                                  call.getSoftmax(op.getQ(), row), row));
    // Its terms have both signs, but only `-P * log(Q)` can be large.
    if (Overflow &overflow = kl.elements[row.number].overflow;
        overflow != Overflow::None)
      overflow = Overflow::Up;
  });
  return listOf(std::move(kl));
}

Arrays reference::define(KlDivergenceBackwardOp op, const NamedCall &call) {
  Array dp = call.makeWhole(op.getPGradient());
  Array dq = call.makeWhole(op.getQGradient());
  call.rows.forEach([&](Row row) {
    Distribution p = call.getSoftmax(op.getP(), row);
    Distribution q = call.getSoftmax(op.getQ(), row);
    Estimate kl = getDivergence(p, q, row);
    Estimate dy = call.get(op.getGrad(), row.number);
    for (auto [i, index] : llvm::enumerate(row.indices)) {
      Estimate excess = getLogTerm(p, i) - getLogTerm(q, i) - kl;
      call.storeTerms(dp, index, p.weigh(i, excess * dy));
      call.storeTerms(dq, index,
                      (q.getProbability(i) - p.getProbability(i)) * dy);
    }
  });
  return listOf(std::move(dp), std::move(dq));
}
