#include "PlainSchedule.h"

#include "../Codegen/Shorthands.h"
#include "Chunks.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "softmax/Analysis/Deep.h"
#include "softmax/Analysis/Expansion.h"
#include "softmax/Analysis/Tiled.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Dialect/Indexing.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

static Value expand(ImplicitLocOpBuilder &b, GatherOp op) {
  FloatBuilder f(b);
  ArrayRef<int64_t> axes = op->getParentOfType<RowsOp>().getAxes();
  Value place = emitPlace(b, axes),
        count = arith::ConstantIndexOp::create(b, 1);
  for (int64_t axis : axes)
    count = arith::MulIOp::create(b, count, SizeOp::create(b, axis));
  using enum arith::CmpIPredicate;
  Value isHit = arith::CmpIOp::create(b, eq, place, op.getPosition());
  Value isInside = arith::CmpIOp::create(b, ult, op.getPosition(), count);
  Value found = SumOp::create(b, f.select(isHit, op.getValue(), f.like(op, 0)));
  return f.select(isInside, found, f.like(op, NAN));
}

/// Leaves `softmax.max` and `softmax.sum` as the only reductions of the row.
static void expandReductions(RowsOp op) {
  expandOnlineReductions(op);
  expandSurveys(op);
  for (GatherOp gather : llvm::make_early_inc_range(op.getOps<GatherOp>())) {
    ImplicitLocOpBuilder b(gather.getLoc(), gather);
    gather.replaceAllUsesWith(expand(b, gather));
    gather.erase();
  }
}

namespace {

/// A tensor, and its map from the domain.
struct Indexed {
  Value tensor;
  AffineMap map;
};

/// Emits linalg ops before a row program, for values of its body.
class Loops {
public:
  /// With `hasDeep`, a dot of two matrices becomes a deep program.
  explicit Loops(RowsOp op, bool hasDeep = false);

  /// Takes the elements of some values, and that of the destination.
  using Update = function_ref<Value(ImplicitLocOpBuilder &, ValueRange, Value)>;
  Value emit(ValueRange values, const Indexed &destination,
             const DimSet &reduced, Update update);
  /// A tensor for what varies as `value` does.
  Indexed allocate(Value value, Type element);

private:
  Value emitDeep(DotOp dot, const Indexed &destination);
  const Indexed &store(Operation *reduction);
  void collect(ValueRange values, SetVector<Value> &reads,
               SmallVector<Operation *> &code) const;

  RowsOp op;
  bool hasDeep;
  Variation variation;
  ImplicitLocOpBuilder b;
  SmallVector<OpFoldResult> sizes;
  DenseMap<Value, Indexed> stored;
};

} // namespace

Loops::Loops(RowsOp op, bool hasDeep)
    : op(op), hasDeep(hasDeep), variation(op), b(op.getLoc(), op) {
  Indexing indexing(op);
  for (unsigned dim = 0; dim < indexing.getRank(); ++dim)
    sizes.push_back(indexing.emitSize(b, dim));
  for (auto [number, input] : llvm::enumerate(op.getInputs()))
    stored[op.getBody()->getArgument(number)] = {input, op.getMap(number)};
}

Indexed Loops::allocate(Value value, Type element) {
  auto dims = llvm::to_vector(variation.getDims(value).set_bits());
  auto shape =
      llvm::map_to_vector(dims, [&](unsigned dim) { return sizes[dim]; });
  return {
      tensor::EmptyOp::create(b, shape, element),
      AffineMap::getMultiDimMapWithTargets(sizes.size(), dims, b.getContext())};
}

static bool isStored(Operation *op) {
  return op->hasTrait<Reduction>() || isa<DotOp, SideSumOp>(op);
}

/// Finds what `values` read from memory, and the ops from there on, in order.
void Loops::collect(ValueRange values, SetVector<Value> &reads,
                    SmallVector<Operation *> &code) const {
  SetVector<Value> needed(llvm::from_range, values);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    Operation *source = value.getDefiningOp();
    if (value.getParentBlock() != RowsOp(op).getBody())
      continue;
    if (!source || isStored(source)) {
      reads.insert(value);
      continue;
    }
    code.push_back(source);
    needed.insert_range(source->getOperands());
  }
  llvm::sort(code,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  code.erase(llvm::unique(code), code.end());
}

/// Null unless it is a product of two inputs that are matrices.
Value Loops::emitDeep(DotOp dot, const Indexed &destination) {
  if (!stored.contains(dot.getQuery()) || !stored.contains(dot.getKey()))
    return nullptr;
  Indexed left = stored.at(dot.getQuery()), right = stored.at(dot.getKey());
  SmallVector<AffineMap> maps{left.map, right.map, destination.map};
  DimSet unused = getUnusedDimsBitVector(maps);
  int64_t depth = dot.getContractedDim();
  if (unused.test(depth))
    return nullptr;
  auto side = llvm::count_if(llvm::seq(depth),
                             [&](int64_t dim) { return !unused.test(dim); });
  auto rows = RowsOp::create(b, ValueRange{left.tensor, right.tensor},
                             destination.tensor, ArrayRef<int64_t>(),
                             compressUnusedDims(maps), ArrayRef<int64_t>(side));
  Block *body = rows.getBody();
  auto inner = ImplicitLocOpBuilder::atBlockBegin(dot.getLoc(), body);
  YieldOp::create(inner,
                  DotOp::create(inner, dot.getType(), body->getArgument(0),
                                body->getArgument(1))
                      .getResult());
  if (Deep::match(rows))
    return rows.getResult(0);
  rows.erase();
  return nullptr;
}

const Indexed &Loops::store(Operation *reduction) {
  Value result = reduction->getResult(0);
  DimSet reduced = op.getReducedDims();
  if (auto dot = dyn_cast<DotOp>(reduction))
    reduced.reset().set(dot.getContractedDim());
  else if (auto sum = dyn_cast<SideSumOp>(reduction))
    reduced.reset().set(sum.getDim());
  bool isMax = isa<MaxOp>(reduction);
  Indexed indexed = allocate(result, result.getType());
  if (auto dot = dyn_cast<DotOp>(reduction); dot && hasDeep)
    if (Value product = emitDeep(dot, indexed))
      return stored[result] = {product, indexed.map};
  Value start = FloatBuilder(b).like(result, isMax ? -kInfinity : 0);
  indexed.tensor =
      linalg::FillOp::create(b, start, indexed.tensor).getResult(0);
  indexed.tensor =
      emit(reduction->getOperands(), indexed, reduced,
           [&](ImplicitLocOpBuilder &inner, ValueRange factors, Value old) {
             FloatBuilder f(inner);
             Value term = f.convert(factors.front(), old.getType());
             for (Value factor : factors.drop_front())
               term = f.mul(term, f.convert(factor, old.getType()));
             return isMax ? f.max(old, term) : f.add(old, term);
           });
  return stored[result] = indexed;
}

Value Loops::emit(ValueRange values, const Indexed &destination,
                  const DimSet &reduced, Update update) {
  SetVector<Value> reads;
  SmallVector<Operation *> code;
  collect(values, reads, code);
  SmallVector<Indexed> inputs;
  for (Value read : reads)
    inputs.push_back(stored.contains(read) ? stored.at(read)
                                           : store(read.getDefiningOp()));

  llvm::SmallBitVector unused(sizes.size());
  SmallVector<unsigned> loops(sizes.size());
  SmallVector<utils::IteratorType> kinds;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    auto spans = [dim](const Indexed &each) {
      return each.map.isFunctionOfDim(dim);
    };
    if (!reduced.test(dim) && !spans(destination)) {
      unused.set(dim);
      continue;
    }
    loops[dim] = kinds.size();
    kinds.push_back(reduced.test(dim) ? utils::IteratorType::reduction
                                      : utils::IteratorType::parallel);
    // A loop takes its size from an operand.
    if (reduced.test(dim) && llvm::none_of(inputs, spans))
      inputs.push_back(
          {tensor::EmptyOp::create(b, ArrayRef(size), b.getI8Type()),
           AffineMap::get(sizes.size(), 0, b.getAffineDimExpr(dim))});
  }
  IRMapping copies;
  for (Operation *inner : code)
    if (auto size = dyn_cast<SizeOp>(inner))
      copies.map(size.getResult(), getValueOrCreateConstantIndexOp(
                                       b, b.getLoc(), sizes[size.getDim()]));
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Indexed &input : inputs) {
    tensors.push_back(input.tensor);
    maps.push_back(compressDims(input.map, unused));
  }
  maps.push_back(compressDims(destination.map, unused));

  auto lookup = [&](ValueRange own) {
    return llvm::map_to_vector(
        own, [&](Value value) { return copies.lookupOrDefault(value); });
  };
  auto emitBody = [&](OpBuilder &builder, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder inner(loc, builder);
    copies.map(reads, elements.take_front(reads.size()));
    for (Operation *each : code) {
      if (auto index = dyn_cast<IndexOp>(each))
        copies.map(index.getResult(),
                   linalg::IndexOp::create(inner, loops[index.getDim()]));
      else if (!isa<SizeOp>(each))
        copies.map(each->getResults(),
                   emitElementwise(inner, each, lookup(each->getOperands())));
    }
    linalg::YieldOp::create(inner,
                            update(inner, lookup(values), elements.back()));
  };
  return linalg::GenericOp::create(b, destination.tensor.getType(), tensors,
                                   destination.tensor, maps, kinds, emitBody)
      .getResult(0);
}

LogicalResult softmax::applyPlainSchedule(Operation *root, bool keepsTiled,
                                          bool keepsDeep) {
  auto apply = [&](RowsOp op) -> WalkResult {
    if (getForm(op) != Form::General || (keepsTiled && Tiled::match(op)) ||
        (keepsDeep && Deep::match(op)))
      return WalkResult::advance();
    if (!op.hasPureTensorSemantics())
      return op.emitOpError() << "has the general form, and so must be lowered "
                                 "before it is bufferized";
    if (keepsTiled)
      op = loopOverChunks(op);
    expandReductions(op);
    Loops loops(op, keepsDeep);
    for (auto [result, init, value] :
         llvm::zip(op.getResults(), op.getOutputs(), op.getYielded()))
      result.replaceAllUsesWith(loops.emit(
          value,
          {init, op.getMap(op.getInputs().size() + result.getResultNumber())},
          DimSet(op.getDomainRank()),
          [](ImplicitLocOpBuilder &, ValueRange found, Value) {
            return found.front();
          }));
    op.erase();
    return WalkResult::advance();
  };
  return failure(root->walk(apply).wasInterrupted());
}

void softmax::visitElements(
    OpOperand &use, function_ref<void(ImplicitLocOpBuilder &, Value)> visit) {
  auto op = cast<RowsOp>(use.getOwner()->getParentOp());
  // The program itself keeps its online reductions.
  IRMapping copies;
  auto copy = cast<RowsOp>(OpBuilder(op).clone(*op, copies));
  expandReductions(copy);
  Value value =
      copies.lookup(use.getOwner())->getOperand(use.getOperandNumber());
  Loops loops(copy);
  loops.emit(value, loops.allocate(value, IntegerType::get(op.getContext(), 8)),
             DimSet(op.getDomainRank()),
             [&](ImplicitLocOpBuilder &b, ValueRange found, Value) -> Value {
               visit(b, found.front());
               return arith::ConstantIntOp::create(b, 0, 8);
             });
  copy.erase();
}
