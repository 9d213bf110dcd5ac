#include "Crossing.h"

#include "../Fuse/Graph.h"
#include "../Tidy.h"
#include "Carriers.h"
#include "Recompute.h"
#include "Stabilizer.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;

Pair Crossing::lookup(Operation *reader, Value tensor) {
  ImplicitLocOpBuilder b(reader->getLoc(), reader);
  auto found = pairs.find(tensor);
  return found == pairs.end() ? Pair::of(b, tensor) : found->second;
}

void Crossing::replace(Value tensor, Value replacement) {
  tensor.replaceUsesWithIf(findShapeSource(replacement), [](OpOperand &use) {
    return isa<tensor::DimOp>(use.getOwner());
  });
  tensor.replaceAllUsesWith(replacement);
  survey.rename(tensor, replacement);
}

static SmallVector<AffineMap> getMaps(RowsOp op) {
  return llvm::to_vector(op.getMaps().getAsValueRange<AffineMapAttr>());
}

static void eraseInputs(RowsOp op, const llvm::BitVector &erased) {
  SmallVector<AffineMap> maps = getMaps(op);
  op.getBody()->eraseArguments(erased);
  for (int number = erased.find_last(); number >= 0;
       number = erased.find_prev(number)) {
    op.getInputsMutable().erase(number);
    maps.erase(maps.begin() + number);
  }
  op.setMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
}

/// An input that has cancelled would still decide the schedule, and be kept for
/// a backward pass. One that alone gives a dimension its size stays.
static void eraseUnusedInputs(RowsOp op) {
  if (op.getSchedules() || !op.getSide().empty())
    return;
  DimSet sized(op.getDomainRank());
  llvm::BitVector unused(op.getInputs().size());
  for (BlockArgument input : op.getBody()->getArguments())
    if (!input.use_empty())
      sized |= op.getSpan(input.getArgNumber());
  for (BlockArgument input : op.getBody()->getArguments())
    unused[input.getArgNumber()] =
        input.use_empty() && !op.getSpan(input.getArgNumber()).test(sized);
  if (unused.any() && !unused.all())
    eraseInputs(op, unused);
}

/// Lets the body compute `significand * exp(exponent)` for each input that has
/// a pair. That is a formula like any other. Returns the pairs' shortcuts.
SmallVector<Algebra::Alternative, 0> Crossing::readPairs(RowsOp op) {
  SmallVector<Algebra::Alternative, 0> shortcuts;
  ImplicitLocOpBuilder outside(op.getLoc(), op);
  auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op.getBody());
  FloatBuilder f(b);
  SmallVector<AffineMap> maps = getMaps(op);
  SmallVector<Value> inputs(op.getInputs());
  auto read = [&](const PairPart &part) -> Value {
    for (size_t number = 0; number < inputs.size(); ++number)
      if (inputs[number] == part.tensor && maps[number] == part.map)
        return f.widen(op.getBody()->getArgument(number));
    maps.insert(maps.begin() + std::ssize(inputs), part.map);
    inputs.push_back(part.tensor);
    Value element = op.getBody()->addArgument(getElementTypeOrSelf(part.tensor),
                                              op.getLoc());
    return isa<FloatType>(element.getType()) ? f.widen(element) : element;
  };
  llvm::BitVector replaced(inputs.size());
  for (auto [number, tensor] : llvm::enumerate(op.getInputs())) {
    auto found = pairs.find(tensor);
    // A tensor whose exponents have cancelled is its own significand.
    if (found == pairs.end() || found->second.significand.tensor == tensor ||
        (op.contracts() && op.getSpan(number).anyCommon(op.getSideDims())))
      continue;
    const Pair &pair = found->second;
    AffineMap map = op.getMap(number);
    b.setLoc(tensor.getLoc());
    Value value = pair.exponent ? f.exp(read(pair.exponent.from(map)))
                                : f.constant(b.getF32Type(), 1);
    if (pair.exponent)
      value.getDefiningOp()->setDiscardableAttr(kStable, b.getUnitAttr());
    if (pair.significand) {
      Value significand = read(pair.significand.from(map));
      f.unify(value, significand);
      value = pair.exponent ? f.mul(value, significand) : significand;
    }
    if (Shortcut own = pair.shortcut;
        own && !own.isScattered && pair.significand && pair.exponent)
      shortcuts.push_back({{read(pair.exponent.from(map))},
                           {read({own.ceiling, map})},
                           read(pair.significand.from(map)),
                           read({own.significand, map}),
                           own.times});
    BlockArgument element = op.getBody()->getArgument(number);
    value = f.convert(value, element.getType());
    if (auto rounded = value.getDefiningOp<arith::TruncFOp>())
      rounded->setDiscardableAttr(kStorage, b.getUnitAttr());
    element.replaceAllUsesWith(value);
    replaced.set(number);
    // Only an operand can give a dimension its size.
    for (auto [dim, result] : llvm::enumerate(map.getResults())) {
      auto isSpanned = [&, result = result](const auto &each) {
        return (each.index() >= replaced.size() || !replaced[each.index()]) &&
               llvm::is_contained(each.value().getResults(), result);
      };
      if (isa<AffineDimExpr>(result) &&
          llvm::none_of(llvm::enumerate(maps), isSpanned))
        read({pair.emitEmpty(outside, b.getI1Type(),
                             pair.getIdentity().getSubMap(dim)),
              map.getSubMap(dim)});
    }
  }
  replaced.resize(inputs.size());
  op.getInputsMutable().assign(inputs);
  op.setMapsAttr(b.getAffineMapArrayAttr(maps));
  eraseInputs(op, replaced);
  // The stabilizer would erase a cast that nothing uses yet.
  llvm::erase_if(shortcuts, [](const Algebra::Alternative &each) {
    return !llvm::all_of(ValueRange{each.own.value, each.shared.value,
                                    each.ownTotal, each.sharedTotal},
                         llvm::IsaPred<BlockArgument>);
  });
  return shortcuts;
}

void Crossing::assumeCeilings(RowsOp op, Exponents &exponents) const {
  for (auto [high, ceiling] : llvm::enumerate(op.getInputs()))
    for (auto [low, scores] : llvm::enumerate(op.getInputs()))
      if (segments.findScores(ceiling) == scores &&
          op.getMap(high) == op.getMap(low))
        exponents.assumeCover(op.getBody()->getArgument(high),
                              op.getBody()->getArgument(low));
}

/// The input that is a ceiling of the segments into which an output is added.
Value Crossing::findCeilingAhead(RowsOp op, unsigned number) const {
  for (Operation *user : op.getResult(number).getUsers())
    for (auto [input, tensor] : llvm::enumerate(op.getInputs()))
      if (segments.isOver(user, tensor) &&
          op.getMap(input) == op.getMap(op.getInputs().size() + number))
        return op.getBody()->getArgument(input);
  return nullptr;
}

/// The ops that `value` needs, in order, if they could be in any program.
static std::optional<SmallVector<Operation *>> findPlainSlice(Value value,
                                                              Block *body) {
  SetVector<Operation *> slice;
  auto add = [&](Value each) {
    if (each.getDefiningOp() && each.getParentBlock() == body)
      slice.insert(each.getDefiningOp());
  };
  add(value);
  for (size_t next = 0; next < slice.size(); ++next) {
    if (isa<SoftmaxDialect>(slice[next]->getDialect()))
      return std::nullopt;
    llvm::for_each(slice[next]->getOperands(), add);
  }
  auto ops = slice.takeVector();
  llvm::sort(ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return llvm::to_vector(ops);
}

/// A part that needs no new output: an input, or the result of a program over
/// fewer dimensions. Its map starts from the domain.
static PairPart emitApart(RowsOp op, Value value, const DimSet &dims) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>();
      widened && isa<BlockArgument>(widened.getIn()))
    value = widened.getIn();
  if (auto input = dyn_cast<BlockArgument>(value);
      input && input.getOwner() == op.getBody())
    return {op.getOperand(input.getArgNumber()),
            op.getMap(input.getArgNumber())};
  ImplicitLocOpBuilder b(op.getLoc(), op);
  AffineMap span = b.getMultiDimIdentityMap(dims.size()).dropResults(~dims);
  if (std::optional<double> number = getConstant(value))
    return {tensor::SplatOp::create(
                b, FloatBuilder(b).constant(value.getType(), *number),
                ArrayRef<int64_t>()),
            span};
  auto slice = op.getRowDims().test(dims) ? findPlainSlice(value, op.getBody())
                                          : std::nullopt;
  if (!slice)
    return {};
  RowsBuilder builder(op, dims.count(), {});
  IRMapping copies;
  for (Operation *inner : *slice) {
    for (Value operand : inner->getOperands())
      if (auto input = dyn_cast<BlockArgument>(operand);
          input && input.getOwner() == op.getBody())
        copies.map(
            input,
            builder.read(op.getOperand(input.getArgNumber()),
                         compressDims(op.getMap(input.getArgNumber()), ~dims)));
    builder.b.clone(*inner, copies);
  }
  Indexing indexing(op);
  auto sizes = llvm::map_to_vector(
      dims.set_bits(), [&](unsigned dim) { return indexing.emitSize(b, dim); });
  builder.write(tensor::EmptyOp::create(b, sizes, value.getType()),
                b.getMultiDimIdentityMap(dims.count()),
                copies.lookupOrDefault(value));
  RowsOp rows = builder.finish();
  markDerived(rows, op);
  return {rows.getResult(0), span};
}

/// Gives each output that is demanded a pair, from further outputs.
void Crossing::writePairs(RowsOp op, Stabilizer &stabilizer) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> inits(op.getOutputs()), added;
  SmallVector<AffineMap> maps = getMaps(op);
  SmallVector<std::pair<unsigned, Pair>> made;
  /// A part of `made[pair]`: an added output, or what `recipe` writes to
  /// `init`.
  struct Part {
    size_t pair;
    PairPart Pair::*which;
    Magnitude magnitude;
    size_t output;
    std::optional<Recipe> recipe;
    Value init;
    AffineMap map;
  };
  SmallVector<Part, 0> owners;
  /// The numbers of a pair, and of the output for its shortcut.
  SmallVector<std::pair<size_t, size_t>> shortcuts;
  SmallVector<Value> kept;
  auto addOutput = [&](Value value, Value init, AffineMap map) {
    inits.push_back(init);
    maps.push_back(map);
    added.push_back(value);
  };
  for (auto [number, tensor] : llvm::enumerate(op.getResults())) {
    if (survey.getDemand(tensor) == Demand::None)
      continue;
    AffineMap own = op.getMap(op.getInputs().size() + number),
              toDomain = inverseAndBroadcastProjectedPermutation(own);
    Pair pair = Pair::of(b, tensor.getType(), op.getOutputs()[number], nullptr);
    pair.significand = {};
    auto parts = stabilizer.split(number);
    Variation variation(op);
    for (auto [which, part] :
         llvm::zip(std::array{&Pair::significand, &Pair::exponent}, parts)) {
      auto [value, magnitude] = part;
      if (!value)
        continue;
      DimSet dims = variation.getDims(value);
      if (PairPart apart = emitApart(op, value, dims)) {
        pair.*which = apart.from(toDomain);
        leftovers.insert(apart.tensor.getDefiningOp());
        if (!llvm::is_contained(op.getInputs(), apart.tensor))
          survey.set(apart.tensor, magnitude);
        continue;
      }
      dims |= op.getRowDims();
      if (dims.anyCommon(op.getReducedDims()))
        dims |= op.getReducedDims();
      // It has the output's dimensions in their order, or some of them.
      auto place = [&](const DimSet &spanned) {
        SmallVector<int64_t> lacking;
        for (auto [dim, result] : llvm::enumerate(own.getResults()))
          if (auto loop = dyn_cast<AffineDimExpr>(result);
              loop && !spanned.test(loop.getPosition()))
            lacking.push_back(static_cast<int64_t>(dim));
        return pair.getIdentity().dropResults(lacking);
      };
      AffineMap span = (pair.*which).map = place(dims),
                row = place(op.getRowDims());
      Part &owner = owners.emplace_back(Part{
          made.size(), which, magnitude, inits.size(), Recipe::find(op, value),
          pair.emitEmpty(b, value.getType(), span), span.compose(own)});
      kept.push_back(value);
      size_t given =
          llvm::find(op.getYielded(), value) - op.getYielded().begin();
      if (given < op.getNumResults() &&
          maps[op.getInputs().size() + given] == owner.map) {
        owner.output = given;
        owner.recipe.reset();
      } else if (!owner.recipe) {
        addOutput(value, owner.init, owner.map);
      }
      for (Value each :
           owner.recipe ? owner.recipe->perRow : SetVector<Value>())
        if (!llvm::is_contained(added, each))
          addOutput(each, pair.emitEmpty(b, each.getType(), row),
                    row.compose(own));
    }
    if (Value ceiling = findCeilingAhead(op, number)) {
      auto [value, times] = stabilizer.splitAt(number, ceiling);
      if (value) {
        pair.shortcut = {
            nullptr, op.getOperand(cast<BlockArgument>(ceiling).getArgNumber()),
            times};
        shortcuts.emplace_back(made.size(), inits.size());
        kept.push_back(value);
        addOutput(value, pair.emitEmpty(b, value.getType(), pair.getIdentity()),
                  own);
      }
    }
    made.emplace_back(number, pair);
  }
  Operation *yield = op.getBody()->getTerminator();
  stabilizer.finish(kept);
  yield->insertOperands(yield->getNumOperands(), added);

  auto wider = RowsOp::create(b, op.getInputs(), inits, op.getAxes(), maps,
                              op.getSide());
  wider.getRegion().takeBody(op.getRegion());
  markDerived(wider, op);
  leftovers.insert(wider);
  for (const Part &part : owners) {
    Value tensor = part.recipe ? part.recipe->emit(wider, part.init, part.map)
                               : wider.getResult(part.output);
    (made[part.pair].second.*part.which).tensor = tensor;
    leftovers.insert(tensor.getDefiningOp());
    if (part.recipe || part.output >= op.getNumResults())
      survey.set(tensor, part.magnitude);
  }
  for (auto [pair, output] : shortcuts)
    made[pair].second.shortcut.significand = wider.getResult(output);
  tidyBody(wider);
  eraseUnusedInputs(wider);
  for (auto &[number, pair] : made)
    pairs[wider.getResult(number)] = pair;
  for (auto [tensor, result] : llvm::zip(op.getResults(), wider.getResults()))
    replace(tensor, result);
  remarks.emplace_back(op.getLoc(),
                       "passed a result on as significand and exponent");
  leftovers.erase(op);
  op.erase();
}

void Crossing::visitProgram(RowsOp op) {
  bool reads = llvm::any_of(op.getInputs(),
                            [&](Value each) { return pairs.contains(each); });
  bool writes = llvm::any_of(op.getResults(), [&](Value each) {
    return survey.getDemand(each) != Demand::None;
  });
  if (op->hasAttr(kStable) && !writes)
    return;
  op->removeDiscardableAttr(kNode);
  // A schedule holds for the program that it was written for.
  if (reads || writes)
    op.removeSchedulesAttr();
  auto shortcuts =
      reads ? readPairs(op) : SmallVector<Algebra::Alternative, 0>();
  Stabilizer stabilizer(op, survey.readInputs(op), [&](Algebra &algebra) {
    algebra.alternatives = shortcuts;
    assumeCeilings(op, algebra.exponents);
  });
  survey.losses.insert_range(stabilizer.hazard.losses);
  if (writes) {
    writePairs(op, stabilizer);
  } else {
    stabilizer.finish();
    if (reads) {
      markDerived(op, op);
      leftovers.insert(op);
      eraseUnusedInputs(op);
    }
  }
  if (stabilizer.hazard.losses.empty())
    remarks.append(stabilizer.remarks);
}

/// Where the op as written is not `isExact`, its other readers get the value of
/// the pair.
void Crossing::finishCarried(Operation *op, const Pair &pair, bool isExact) {
  Value tensor = op->getResult(0);
  leftovers.insert(op);
  for (const PairPart &part : {pair.significand, pair.exponent})
    if (part)
      leftovers.insert(part.tensor.getDefiningOp());
  if (pair.shortcut)
    leftovers.insert(pair.shortcut.significand.getDefiningOp());
  for (auto [dim, size] : llvm::enumerate(pair.sizes))
    for (Operation *user : tensor.getUsers())
      if (auto query = dyn_cast<tensor::DimOp>(user);
          query && isa<Value>(size) &&
          query.getConstantIndex() == static_cast<int64_t>(dim))
        query.replaceAllUsesWith(cast<Value>(size));
  pairs[tensor] = pair;
  if (isExact)
    return;
  RowsBuilder builder(op->getNextNode(), pair.type.getRank(), {});
  builder.outside.setLoc(op->getLoc());
  builder.write(pair.emitEmpty(builder.outside, pair.type.getElementType(),
                               pair.getIdentity()),
                pair.getIdentity(), builder.read(tensor, pair.getIdentity()));
  RowsOp rows = builder.finish();
  markDerived(rows, op);
  readPairs(rows);
  Stabilizer(rows, survey.readInputs(rows)).finish();
  eraseUnusedInputs(rows);
  leftovers.insert(rows);
  replace(tensor, rows.getResult(0));
  pairs[rows.getResult(0)] = pair;
}

void Crossing::visitSplit(SplitOp op) {
  Pair pair = lookup(op, op.getTensor());
  Type element = op.getExponent().getType().getElementType();
  op.getSignificand().replaceAllUsesWith(
      emitWhole(op, pair, pair.significand, element, 1));
  op.getExponent().replaceAllUsesWith(
      emitWhole(op, pair, pair.exponent, element, 0));
  leftovers.insert(op);
}

void Crossing::visit(Operation *op) {
  auto rows = dyn_cast<RowsOp>(op);
  if (rows && (!op->hasAttr(kNode) || survey.isInvolved(op)))
    return visitProgram(rows);
  if (!survey.isInvolved(op))
    return;
  if (auto split = dyn_cast<SplitOp>(op))
    return visitSplit(split);
  std::optional<Structured> code = Structured::analyze(op);
  if (!code) {
    std::optional<Carrier> carrier = Carrier::match(op);
    if (!carrier)
      return;
    auto data = llvm::map_to_vector<1>(
        carrier->data, [&](OpOperand *use) { return lookup(op, use->get()); });
    return finishCarried(op, carry(op, *carrier, data, survey, segments),
                         !survey.getHazard(op));
  }
  if (isContraction(*code) && llvm::all_of(code->reads, [](const auto &read) {
        return static_cast<bool>(read.map);
      })) {
    auto operands = llvm::map_to_vector<2>(code->reads, [&](const auto &read) {
      return lookup(op, read.getTensor());
    });
    Demand demand = survey.getDemand(op->getResult(0));
    bool takesShares = demand == Demand::Share ||
                       (demand == Demand::None && !survey.getHazard(op).whole);
    if (std::optional<Pair> pair = carryProduct(*code, operands, takesShares))
      return finishCarried(op, *pair, !survey.getHazard(op));
    remarks.emplace_back(op->getLoc(), "took this product's terms one by one, "
                                       "since their exponents differ");
  }
  rows =
      code->kind == Structured::Kind::Upstream ? convertToRows(*code) : nullptr;
  if (!rows) {
    survey.losses.insert(op->getLoc());
    return;
  }
  dropRoundings(rows);
  leftovers.insert_range(std::array{op, rows.getOperation()});
  for (auto [result, tensor] : llvm::zip(code->results, rows.getResults()))
    replace(result.tensor, tensor);
  visitProgram(rows);
}

Crossing::Crossing(Block &block, Survey &survey) : survey(survey) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    visit(op);
  leftovers.erase(nullptr);
  if (!leftovers.empty())
    eraseDead(block, std::move(leftovers));
}
