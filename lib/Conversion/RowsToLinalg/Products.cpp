// The sweeps of a program that contracts. Its two products become linalg ops
// that only multiply and add, which a back end can give to its matmul.

#include "Emitter.h"
#include "softmax/Dialect/Contraction.h"

using namespace mlir;
using namespace mlir::softmax;

/// `start + x * y` over `loops`. With `skipsZeros`, a term is 0 where `x` is.
static View multiply(Space &space, const DimSet &loops, const Window &window,
                     const View &x, const View &y, const View &start,
                     bool skipsZeros) {
  Generic generic(space, loops, window);
  FloatBuilder &f = generic.f;
  Values factors = generic.read({x, y});
  Value total = generic.update(start);
  for (Value &factor : factors)
    factor = f.convert(factor, total.getType());
  Value term = skipsZeros ? f.mulOrZero(factors[0], factors[1])
                          : f.mul(factors[0], factors[1]);
  return generic.finish(f.add(total, term)).front();
}

void LinalgEmitter::emitScores(const Window &window) {
  Contraction parts(op);
  DimSet dims = variation.getDims(parts.dot);
  View zeros =
      space.fill(space.b.getFloatAttr(parts.dot.getType(), 0), dims, window);
  stored[parts.dot] = multiply(
      space, dims.set(parts.depthDim), window, space.getOperand(parts.query),
      space.getOperand(parts.key), zeros, /*skipsZeros=*/false);
}

/// A tile computes its scores anew in each loop, and so none are kept.
Views LinalgEmitter::forAllKeys(const Views &carried, Space::TileBody body) {
  if (carried.empty())
    return carried;
  if (options.tile == 0)
    return body(Window(), carried);
  return space.forEachTile(options.tile, carried,
                           [&](const Window &window, const Views &state) {
                             emitScores(window);
                             return body(window, state);
                           });
}

/// Adds the one sum of `sweep` to `start`. Its terms are multiples of the
/// values (A4), whose factors are the terms for a value of 1.
View LinalgEmitter::emitProduct(const Sweep &sweep, const Window &window,
                                const Views &maxima, const View &start) {
  unsigned input = Contraction(op).value;
  Value value = op.getBody()->getArgument(input);
  Scope scope(*this, elementDims, window);
  scope.values.bind(value, scope.f.constant(value.getType(), 1));
  Value factor = emitTerms(scope, sweep, maxima).front();
  scope.update(space.allocate(factor.getType(), elementDims, window));
  View factors = scope.finish(factor).front();

  // A value that a `select` hides may be NaN.
  bool hidesValues =
      llvm::any_of(op.getOps<arith::SelectOp>(), [&](Value each) {
        return variation.variesInRow(each) && variation.variesOnSide(each);
      });
  return multiply(space, elementDims | listDims, window, factors,
                  space.getOperand(input), start, hidesValues);
}

/// The maxima, and then the sums.
Views LinalgEmitter::emitContraction(const Sweep &sweep) {
  Views results = forAllKeys(startMaxima(sweep),
                             [&](const Window &window, const Views &state) {
                               return emitMaxima(sweep, window, state);
                             });
  Views sums = llvm::map_to_vector(
      sweep.sums, [&](const Sweep::Sum &sum) { return startSum(sum); });
  sums = forAllKeys(sums, [&](const Window &window, Views state) {
    for (auto [sum, view] : llvm::zip(sweep.sums, state)) {
      Sweep single{sweep.maxima, {sum}};
      view = view.map.isFunctionOfDim(op.getSide().back())
                 ? emitProduct(single, window, results, view)
                 : emitSums(single, window, results, {view}).front();
    }
    return state;
  });
  results.append(sums);
  return results;
}
