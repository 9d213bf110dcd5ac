#include "Carriers.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::softmax;

/// The host tells a copy of its op from the op itself.
static Operation *copyOp(ImplicitLocOpBuilder &b, Operation *op) {
  Operation *copy = b.clone(*op);
  if (Attribute node = copy->removeDiscardableAttr(kNode))
    copy->setDiscardableAttr(kCopyOf, node);
  return copy;
}

/// `op` on other data, which all have one type of element.
static Value copyWith(Operation *op, ValueRange data,
                      std::optional<ForeignRole> role = std::nullopt) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type element = getElementTypeOrSelf(data.front());
  Type type = cast<ShapedType>(op->getResult(0).getType()).clone(element);
  Value init = isa<ForeignOp, linalg::GenericOp>(op)
                   ? emitInit(b, type, op->getResult(0))
                   : nullptr;
  Operation *copy = copyOp(b, op);
  for (auto [use, tensor] :
       llvm::zip(Carrier::match(copy).value_or(Carrier()).data, data)) {
    use->set(tensor);
    if (use->getOwner() != copy)
      use->getOwner()->getResult(0).setType(element);
  }
  copy->getResult(0).setType(type);
  if (init)
    cast<DestinationStyleOpInterface>(copy).setDpsInitOperand(0, init);
  if (auto generic = dyn_cast<linalg::GenericOp>(copy))
    generic.getBody()->getArguments().back().setType(element);
  if (auto foreign = dyn_cast<ForeignOp>(copy); foreign && role)
    foreign.setRole(*role);
  if (auto pad = dyn_cast<tensor::PadOp>(copy)) {
    b.setInsertionPoint(copy);
    FloatBuilder f(b);
    Value padding = cast<tensor::PadOp>(op).getConstantPaddingValue();
    std::optional<double> number = role ? 0 : getConstant(padding);
    pad.getBody()->getTerminator()->setOperand(
        0, number ? f.constant(element, *number) : f.convert(padding, element));
  }
  return copy->getResult(0);
}

static Type getComputeType(ArrayRef<Pair> pairs) {
  const auto *wide = llvm::find_if(
      pairs, [](const Pair &pair) { return pair.getComputeType().isF64(); });
  return (wide == pairs.end() ? pairs.front() : *wide).getComputeType();
}

/// Both parts move alike.
static Pair move(Operation *op, ForeignRole role, ArrayRef<Pair> data,
                 Survey &survey, const Segments &segments) {
  bool fills = role == ForeignRole::Fills;
  auto apply = [&](PairPart Pair::*which, double otherwise) -> Value {
    bool isExponent = otherwise == 0;
    if (llvm::none_of(data,
                      [&](const Pair &pair) { return bool(pair.*which); }) &&
        (isExponent || !fills))
      return nullptr;
    SmallVector<Value> parts;
    Magnitude known{.bounds = {kInfinity, -kInfinity}};
    for (const Pair &pair : data) {
      const PairPart &part = pair.*which;
      parts.push_back(
          emitWhole(op, pair, part, getComputeType(data), otherwise));
      Magnitude own = part ? survey.read(part.tensor, 0)
                           : Magnitude{Interval::of(otherwise)};
      known.bounds = fills ? Interval() : known.bounds.join(own.bounds);
      known.isLogarithmic |= own.isLogarithmic;
    }
    Value moved =
        copyWith(op, parts,
                 fills && isExponent ? std::optional(ForeignRole::FillsZeros)
                                     : std::nullopt);
    survey.set(moved, known);
    return moved;
  };
  const Pair &first = data.front();
  Value significand = apply(&Pair::significand, 1);
  Value exponent = data.size() == 1 &&
                           first.exponent.map == first.getIdentity() &&
                           first.exponent
                       ? segments.findCeiling(op, first.exponent.tensor)
                       : nullptr;
  exponent = exponent ? exponent : apply(&Pair::exponent, 0);
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Pair moved = Pair::of(b, op->getResult(0).getType(), significand, exponent);
  if (Shortcut own = first.shortcut;
      data.size() == 1 && own.isScattered && segments.isOver(op, own.ceiling))
    moved.shortcut = {copyWith(op, own.significand), own.ceiling, own.times};
  return moved;
}

/// Scatters the exponents' maximum, gathers it back, shifts, and then adds.
static Pair scatter(ForeignOp op, const Pair &base, const Pair &source,
                    Survey &survey, Segments &segments) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type type = getComputeType({base, source});
  auto getBounds = [&](const Pair &pair) {
    return pair.significand ? survey.read(pair.significand.tensor, 0).bounds
                            : Interval::of(1);
  };
  auto emitShown = [&](const Pair &pair) {
    if (getBounds(pair).isZero())
      return pair.emitSplat(b, type, -kInfinity);
    if (getBounds(pair).getSmallest() > 0)
      return emitWhole(op, pair, pair.exponent, type, 0);
    PairProgram program(op, pair, type);
    program.give(program.getShownExponent(), type);
    return program.finishParts().front().tensor;
  };
  auto emitShares = [&](const Pair &pair, Value shown, Value top) {
    if (getBounds(pair).isZero())
      return pair.emitSplat(b, type, 0);
    PairProgram program(op, pair, type);
    AffineMap each = pair.getIdentity();
    Value own = program.read(shown, each);
    program.give(program.getShare(own, program.read(top, each)), type);
    return program.finishParts().front().tensor;
  };
  Value ofBase = emitShown(base), ofSource = emitShown(source);
  Value top = copyWith(op, {ofBase, ofSource}, ForeignRole::Maximizes);
  Value init = source.emitEmpty(b, type, source.getIdentity());
  auto back = cast<ForeignOp>(copyOp(b, op));
  back.setRole(ForeignRole::Gathers);
  back.getDataMutable().assign(top);
  back.getInitMutable().assign(init);
  back.getResult().setType(cast<RankedTensorType>(init.getType()));
  Value total = copyWith(
      op, {emitShares(base, ofBase, top), emitShares(source, ofSource, back)});
  Interval bounds = getBounds(source);
  if (!getBounds(base).isZero())
    bounds = bounds.join(getBounds(base));
  survey.set(total, {bounds.hasOneSign() ? bounds.addUp() : Interval()});
  segments.add(back, ofSource);
  Pair sums = Pair::of(b, op.getType(), total, top);
  if (Shortcut own = source.shortcut; own && !own.isScattered &&
                                      getBounds(base).isZero() &&
                                      segments.isOver(op, own.ceiling)) {
    Value zeros = base.emitSplat(b, getElementTypeOrSelf(own.significand), 0);
    sums.shortcut = {copyWith(op, {zeros, own.significand}), own.ceiling,
                     own.times, true};
  }
  return sums;
}

/// An exponent of `type` for a logarithm in f64, and as near as that can be.
static Value roundToExponent(FloatBuilder &f, Value log, Type type) {
  Value top = f.convert(log, type);
  return f.min(f.pivot(top), f.like(top, -getLowest(type)));
}

/// One pivot for a whole row would lose its first sums. So the terms of each
/// sign are added up as logarithms, in f64.
static Pair scan(ForeignOp op, const Pair &terms, Survey &survey) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type type = terms.getComputeType(), wide = b.getF64Type();
  bool isSigned = terms.significand &&
                  survey.read(terms.significand.tensor, 0).bounds.low < 0;
  PairProgram logs(op, terms, wide);
  for (double sign : {1, -1}) {
    if (sign < 0 && !isSigned)
      break;
    FloatBuilder &f = logs.f;
    Value size = f.mul(logs.get(terms.significand, 1), f.constant(wide, sign));
    Value log = f.add(logs.get(terms.exponent, 0), f.log(size));
    logs.give(f.select(f.compare(FloatBuilder::Compare::OLE, size, 0),
                       f.like(log, -kInfinity), log),
              wide);
  }
  auto totals = llvm::map_to_vector(logs.finishParts(), [&](PairPart part) {
    return copyWith(op, part.tensor, ForeignRole::ScansLogarithms);
  });

  PairProgram parts(op, terms, wide);
  FloatBuilder &f = parts.f;
  Value plus = parts.read(totals.front(), terms.getIdentity()),
        minus = parts.read(totals.back(), terms.getIdentity());
  Value top = roundToExponent(f, isSigned ? f.max(plus, minus) : plus, type);
  Value share = f.exp(f.sub(plus, f.convert(top, wide)));
  if (isSigned)
    share = f.sub(share, f.exp(f.sub(minus, f.convert(top, wide))));
  parts.give(share, type);
  parts.give(top, type);
  SmallVector<PairPart> made = parts.finishParts();
  survey.set(made[0].tensor, {isSigned ? Interval() : Interval{0, kInfinity}});
  return Pair::of(b, op.getType(), made[0].tensor, made[1].tensor);
}

/// Adds up the factors' logarithms in f64, and counts the negative ones.
static Pair multiply(Operation *op, const Pair &factors, Survey &survey) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type type = factors.getComputeType(), wide = b.getF64Type();
  bool isSigned = factors.significand &&
                  survey.read(factors.significand.tensor, 0).bounds.low < 0;
  SmallVector<unsigned> axes;
  if (auto reduction = dyn_cast<linalg::LinalgOp>(op))
    reduction.getReductionDims(axes);
  PairProgram logs(op, factors, wide, llvm::to_vector_of<int64_t>(axes));
  auto give = [&](Value term) {
    logs.give(axes.empty() ? term : SumOp::create(logs.b, term), wide,
              /*isPerRow=*/true);
  };
  Value size = logs.get(factors.significand, 1);
  give(logs.f.add(logs.get(factors.exponent, 0), logs.f.log(logs.f.abs(size))));
  if (isSigned)
    give(arith::UIToFPOp::create(
        logs.b, wide, logs.f.compare(FloatBuilder::Compare::OLT, size, 0)));
  auto totals = llvm::map_to_vector(logs.finishParts(), [&](PairPart part) {
    return axes.empty() ? copyWith(op, part.tensor, ForeignRole::Sums)
                        : part.tensor;
  });

  Type result = op->getResult(0).getType();
  Pair shape = Pair::of(b, result, nullptr, totals.front());
  PairProgram parts(op, shape, wide);
  FloatBuilder &f = parts.f;
  Value log = parts.read(totals.front(), shape.getIdentity());
  Value top = roundToExponent(f, log, type);
  Value share = f.exp(f.sub(log, f.convert(top, wide)));
  if (isSigned) {
    Value count =
        arith::FPToSIOp::create(parts.b, b.getI64Type(),
                                parts.read(totals.back(), shape.getIdentity()));
    Value isOdd = arith::TruncIOp::create(parts.b, b.getI1Type(), count);
    share = f.select(isOdd, f.neg(share), share);
  }
  parts.give(share, type);
  parts.give(top, type);
  SmallVector<PairPart> made = parts.finishParts();
  survey.set(made[0].tensor, {isSigned ? Interval() : Interval{0, kInfinity}});
  return Pair::of(b, result, made[0].tensor, made[1].tensor);
}

Pair softmax::carry(Operation *op, const Carrier &carrier, ArrayRef<Pair> data,
                    Survey &survey, Segments &segments) {
  if (carrier.role == ForeignRole::Adds)
    return scatter(cast<ForeignOp>(op), data[0], data[1], survey, segments);
  if (carrier.role == ForeignRole::Scans)
    return scan(cast<ForeignOp>(op), data[0], survey);
  if (carrier.role == ForeignRole::Multiplies)
    return multiply(op, data[0], survey);
  return move(op, carrier.role, data, survey, segments);
}

/// Whether `op` adds up the products of its two operands, from 0.
static bool isPlainProduct(const Structured &op) {
  if (op.reads.size() != 2 || op.results.size() != 1 || !op.reads[0].map ||
      !op.reads[1].map || op.op->getNumResults() != 1)
    return false;
  Value start = op.results[0].start->get();
  if (auto fill = start.getDefiningOp<linalg::FillOp>())
    start = fill.value();
  auto product = op.results[0].element.getDefiningOp<arith::MulFOp>();
  auto findRead = [](Value factor) {
    auto widened = factor.getDefiningOp<arith::ExtFOp>();
    return widened ? widened.getIn() : factor;
  };
  return product && matchPattern(start, m_AnyZeroFloat()) &&
         std::ranges::is_permutation(
             std::array{findRead(product.getLhs()), findRead(product.getRhs())},
             std::array{op.reads[0].element, op.reads[1].element});
}

std::optional<Pair> softmax::carryProduct(const Structured &op,
                                          ArrayRef<Pair> operands,
                                          bool takesShares) {
  if (!isPlainProduct(op))
    return std::nullopt;
  // From here on, the exponents have maps from the op's loops.
  std::array<PairPart, 2> exponents;
  std::array<bool, 2> varies{};
  auto isAlong = [](const PairPart &part, unsigned loop) {
    return part && part.map.isFunctionOfDim(loop);
  };
  for (size_t side : {0, 1}) {
    exponents[side] = operands[side].exponent.from(op.reads[side].map);
    varies[side] = llvm::any_of(op.reduced.set_bits(), [&](unsigned loop) {
      return isAlong(exponents[side], loop);
    });
  }
  // One operand takes all that varies along the sum, if it spans that.
  auto canTake = [&](size_t side) {
    return llvm::all_of(
        llvm::seq<unsigned>(op.sizes.size()), [&](unsigned loop) {
          return op.reads[side].map.isFunctionOfDim(loop) ||
                 (!op.reduced.test(loop) &&
                  !(varies[1 - side] && isAlong(exponents[1 - side], loop)));
        });
  };
  size_t taker = varies[0] && canTake(0) ? 0 : 1;
  bool pivots = varies[0] || varies[1];
  if (pivots && !(takesShares && varies[taker] && canTake(taker)))
    return std::nullopt;

  ImplicitLocOpBuilder b(op.op->getLoc(), op.op);
  Type type = getComputeType(operands);
  std::array<Value, 2> significands;
  for (size_t side : {taker, 1 - taker}) {
    const Pair &pair = operands[side];
    Type element = pair.type.getElementType();
    if (!pivots || side != taker) {
      significands[side] = emitWhole(op.op, pair, pair.significand, element, 1);
      continue;
    }
    AffineMap map = op.reads[side].map;
    SmallVector<int64_t> axes;
    for (auto [dim, result] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(result);
          loop && op.reduced.test(loop.getPosition()))
        axes.push_back(static_cast<int64_t>(dim));
    PairProgram program(op.op, pair, type, axes);
    Value score = program.getShownExponent();
    if (varies[1 - side])
      score = program.f.add(
          score,
          program.get(std::exchange(exponents[1 - side], {})
                          .from(inverseAndBroadcastProjectedPermutation(map)),
                      0));
    Value top = MaxOp::create(program.b, score);
    program.give(program.getShare(score, top), element);
    program.give(top, type, /*isPerRow=*/true);
    SmallVector<PairPart> parts = program.finishParts();
    significands[side] = parts[0].tensor;
    exponents[side] = parts[1].from(map);
  }
  Operation *copy = copyOp(b, op.op);
  for (auto [read, significand] : llvm::zip(op.reads, significands))
    copy->setOperand(read.operand->getOperandNumber(), significand);

  Pair result = Pair::of(b, copy->getResult(0));
  AffineMap toLoops =
      inverseAndBroadcastProjectedPermutation(op.results[0].map);
  if (!exponents[0] || !exponents[1]) {
    result.exponent = exponents[exponents[0] ? 0 : 1].from(toLoops);
    return result;
  }
  PairProgram sum(op.op, result, type);
  Value first = sum.get(exponents[0].from(toLoops), 0);
  sum.give(sum.f.add(first, sum.get(exponents[1].from(toLoops), 0)), type);
  result.exponent = sum.finishParts().front();
  return result;
}
