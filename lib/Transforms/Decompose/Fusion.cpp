// Joins row programs, so that no tensor passes between them.
//
// One of the two programs keeps its domain. Each dimension of the other becomes
// one of that domain's, or disappears if its size is 1.

#include "../Builder/RowsBuilder.h"
#include "../Builder/Views.h"
#include "../Tidy.h"
#include "mlir/IR/IRMapping.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_FUSEROWSPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// For each dimension of a program, its place in the joint domain: a dimension
/// or 0. It is null while undecided.
using Places = SmallVector<AffineExpr>;

/// Past this, a longer kernel would cost more in registers than it saves.
constexpr int64_t kMaxReductions = 8;

static int64_t countReductions(RowsOp op) {
  return llvm::count_if(*op.getBody(), [](Operation &inner) {
    return inner.hasTrait<Reduction>();
  });
}

/// Whether `op` has no axes, no side and no reductions.
static bool isPointwise(RowsOp op) {
  return op.getAxes().empty() && op.getSide().empty() &&
         countReductions(op) == 0;
}

/// A schedule holds for the program that it was written for.
static bool isOpen(RowsOp op) {
  return op && op.hasPureTensorSemantics() && !op.getSchedules() &&
         getForm(op) != Form::General;
}

static Places getOwnPlaces(RowsOp op) {
  return llvm::to_vector(
      AffineMap::getMultiDimIdentityMap(op.getDomainRank(), op.getContext())
          .getResults());
}

static AffineMap relocate(AffineMap map, const Places &places, unsigned rank) {
  return map.replaceDimsAndSymbols(places, {}, rank, 0);
}

/// Places the dimensions by which `guest` and `host` index one tensor, each on
/// a dimension of its own.
static void placeApart(Places &places, AffineMap guest, AffineMap host) {
  Places wanted(places.size());
  placeAlike(wanted, guest, host);
  for (auto [place, to] : llvm::zip(places, wanted))
    if (!place && isa_and_present<AffineDimExpr>(to) &&
        !llvm::is_contained(places, to))
      place = to;
}

/// Where `guest` lies in the domain of `host`, given their maps for the tensor
/// that passes between them.
static std::optional<Places> place(RowsOp guest, AffineMap guestMap,
                                   RowsOp host, AffineMap hostMap) {
  Places places(guest.getDomainRank());
  placeApart(places, guestMap, hostMap);
  // A result per row says nothing about the axes; an input of both does.
  for (auto [own, tensor] : llvm::enumerate(guest.getInputs()))
    for (auto [other, candidate] : llvm::enumerate(host.getInputs()))
      if (tensor == candidate && !host.getAxes().empty())
        placeApart(places, guest.getMap(own), host.getMap(other));
  for (auto [where, size] : llvm::zip(places, guest.getStaticDomain())) {
    if (!where && size != 1)
      return std::nullopt;
    if (!where)
      where = getAffineConstantExpr(0, guest.getContext());
  }
  if (isPointwise(guest))
    return places;

  // Reductions keep their meaning only over the same axes, in the same order.
  auto isAt = [&](int64_t own, int64_t other) {
    return places[own] == getAffineDimExpr(other, guest.getContext());
  };
  bool onSide = llvm::any_of(host.getSide(), [&](int64_t dim) {
    return llvm::is_contained(places,
                              getAffineDimExpr(dim, guest.getContext()));
  });
  if (onSide || host.contracts() || !guest.getSide().empty() ||
      !llvm::equal(guest.getAxes(), host.getAxes(), isAt))
    return std::nullopt;
  return places;
}

/// Copies the body of `op` into `builder`, and gives what it yields.
static Results inlineBody(RowsBuilder &builder, RowsOp op, const Places &places,
                          function_ref<Value(unsigned)> getInput) {
  ImplicitLocOpBuilder &b = builder.b;
  IRMapping copies;
  for (BlockArgument argument : op.getBody()->getArguments())
    copies.map(argument, getInput(argument.getArgNumber()));
  auto copyDomainOp = [&](auto query, int64_t ifDropped) {
    auto dim = dyn_cast<AffineDimExpr>(places[query.getDim()]);
    copies.map(query.getResult(),
               dim ? decltype(query)::create(b, dim.getPosition()).getResult()
                   : arith::ConstantIndexOp::create(b, ifDropped).getResult());
  };
  for (Operation &inner : op.getBody()->without_terminator()) {
    auto widened = dyn_cast<arith::ExtFOp>(inner);
    Value narrow = widened ? copies.lookupOrDefault(widened.getIn()) : nullptr;
    if (auto index = dyn_cast<IndexOp>(inner))
      copyDomainOp(index, 0);
    else if (auto size = dyn_cast<SizeOp>(inner))
      copyDomainOp(size, 1);
    else if (narrow && stripRounding(narrow) != narrow)
      copies.map(widened.getResult(),
                 builder.f.convert(stripRounding(narrow), widened.getType()));
    else
      b.clone(inner, copies);
  }
  return llvm::map_to_vector(op.getYielded(), [&](Value value) {
    return copies.lookupOrDefault(value);
  });
}

/// Whether `user` is `consumer`, or a view that leads to nothing else.
static bool servesOnly(Operation *user, RowsOp consumer) {
  return user == consumer ||
         (isUnitView(user) &&
          llvm::all_of(user->getUsers(), [&](Operation *next) {
            return servesOnly(next, consumer);
          }));
}

/// The results that others than `consumer` need, unless one is needed before
/// it.
static std::optional<SmallVector<unsigned>> findSharedResults(RowsOp producer,
                                                              RowsOp consumer) {
  SmallVector<unsigned> shared;
  Block *block = consumer->getBlock();
  if (producer->getBlock() != block)
    return std::nullopt;
  for (OpResult result : producer.getResults()) {
    auto others =
        llvm::filter_to_vector(result.getUsers(), [&](Operation *user) {
          return !servesOnly(user, consumer);
        });
    if (llvm::any_of(others, [&](Operation *user) {
          Operation *top = block->findAncestorOpInBlock(*user);
          // Asking for the order may number the whole block anew.
          return !top ||
                 (top != &block->back() && !consumer->isBeforeInBlock(top));
        }))
      return std::nullopt;
    if (!others.empty())
      shared.push_back(result.getResultNumber());
  }
  return shared;
}

/// The tensor behind an input's unit views, and the input's map for it.
static std::pair<Value, AffineMap> lookThroughViews(RowsOp op, unsigned input) {
  Value tensor = op.getOperand(input);
  AffineMap map = op.getMap(input);
  for (Operation *view; (view = tensor.getDefiningOp()) && isUnitView(view);
       tensor = view->getOperand(0))
    map = mapToSource(view, map);
  return {tensor, map};
}

static AffineMap getResultMap(RowsOp op, unsigned result) {
  return op.getMap(op.getInputs().size() + result);
}

/// Whether two maps name the same element. A size of 1 may be indexed or not.
static bool agree(AffineMap one, AffineMap other, Value tensor) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  return llvm::all_of(llvm::seq(shape.size()), [&](size_t dim) {
    return shape[dim] == 1 || one.getResult(dim) == other.getResult(dim);
  });
}

/// Replaces `consumer` by a program that also computes its input number
/// `input`, or returns null. A pointwise producer is copied; any other moves.
/// It may have up to `maxOps` ops.
static RowsOp fuseProducer(RowsOp consumer, unsigned input, size_t maxOps) {
  auto [link, readMap] = lookThroughViews(consumer, input);
  auto producer = link.getDefiningOp<RowsOp>();
  if (!isOpen(producer) || !isOpen(consumer) ||
      llvm::hasNItemsOrMore(*producer.getBody(), maxOps))
    return nullptr;
  AffineMap writeMap =
      getResultMap(producer, cast<OpResult>(link).getResultNumber());
  bool moves = !isPointwise(producer);
  if (moves && !isPointwise(consumer) &&
      countReductions(producer) + countReductions(consumer) > kMaxReductions)
    return nullptr;
  bool producerHosts =
      moves && (isPointwise(consumer) || !producer.getSide().empty());
  RowsOp host = producerHosts ? producer : consumer;
  std::optional<Places> placed =
      producerHosts ? place(consumer, readMap, producer, writeMap)
                    : place(producer, writeMap, consumer, readMap);
  auto shared =
      moves ? findSharedResults(producer, consumer) : SmallVector<unsigned>();
  if (!placed || !shared)
    return nullptr;
  Places first = producerHosts ? getOwnPlaces(host) : *placed;
  Places second = producerHosts ? *placed : getOwnPlaces(host);

  unsigned rank = host.getDomainRank();
  RowsBuilder builder(consumer, rank, host.getAxes(), host.getSide());
  builder.outside.setLoc(host.getLoc());
  Results produced = inlineBody(builder, producer, first, [&](unsigned number) {
    return builder.read(producer.getOperand(number),
                        relocate(producer.getMap(number), first, rank));
  });
  bool stillReads = false, computesContracted = false;
  Results results = inlineBody(builder, consumer, second, [&](unsigned number) {
    auto [tensor, map] = lookThroughViews(consumer, number);
    if (tensor.getDefiningOp() == producer) {
      unsigned result = cast<OpResult>(tensor).getResultNumber();
      if (agree(relocate(map, second, rank),
                relocate(getResultMap(producer, result), first, rank),
                tensor)) {
        // Matrix instructions take queries, keys and values as they are stored.
        computesContracted |= builder.isContracted(relocate(
                                  consumer.getMap(number), second, rank)) &&
                              !builder.isContractedInput(produced[result]);
        return produced[result];
      }
      stillReads |= moves || number == input;
    }
    return builder.read(consumer.getOperand(number),
                        relocate(consumer.getMap(number), second, rank));
  });
  for (auto [number, init] : llvm::enumerate(consumer.getOutputs())) {
    stillReads |=
        moves && init.getDefiningOp() &&
        (init.getDefiningOp() == producer || isUnitView(init.getDefiningOp()));
    builder.write(init, relocate(getResultMap(consumer, number), second, rank),
                  results[number]);
  }
  for (unsigned result : *shared)
    builder.write(producer.getOutputs()[result],
                  relocate(getResultMap(producer, result), first, rank),
                  produced[result]);
  RowsOp fused =
      stillReads || computesContracted ? nullptr : builder.finishIfLegal();
  if (!fused)
    return nullptr;
  for (auto [result, replacement] :
       llvm::zip(*shared, fused.getResults().drop_front(results.size())))
    producer.getResult(result).replaceUsesWithIf(
        replacement,
        [&](OpOperand &use) { return !servesOnly(use.getOwner(), consumer); });
  replaceAndErase(consumer, Results(fused.getResults()));
  return fused;
}

/// Replaces `op` by one without the results that nothing uses, if it has any.
static void dropUnusedResults(RowsOp op) {
  auto used = llvm::filter_to_vector(
      op.getResults(), [](Value result) { return !result.use_empty(); });
  if (!isOpen(op) || used.empty() || used.size() == op.getNumResults())
    return;
  RowsBuilder builder(op, op.getDomainRank(), op.getAxes(), op.getSide());
  Results yielded =
      inlineBody(builder, op, getOwnPlaces(op), [&](unsigned number) {
        return builder.read(op.getOperand(number), op.getMap(number));
      });
  for (OpResult result : used) {
    unsigned number = result.getResultNumber();
    builder.write(op.getOutputs()[number], getResultMap(op, number),
                  yielded[number]);
  }
  RowsOp rows = builder.finishIfLegal();
  if (!rows)
    return;
  Results replacements(op.getNumResults());
  for (auto [result, replacement] : llvm::zip(used, rows.getResults()))
    replacements[result.getResultNumber()] = replacement;
  replaceAndErase(op, replacements);
}

namespace {
struct FuseRows : softmax::impl::FuseRowsPassBase<FuseRows> {
  using Base::Base;

  /// Returns how many ops the program has then.
  size_t fuseProducers(RowsOp op, size_t maxOps) {
    for (unsigned input = 0; input < op.getInputs().size();) {
      Location consumer = op.getLoc(), producer = op.getOperand(input).getLoc();
      RowsOp fused = fuseProducer(op, input, maxOps);
      input = fused ? 0 : input + 1;
      op = fused ? fused : op;
      if (!fused || !remarks || producer == consumer)
        continue;
      if (fused.getLoc() == consumer)
        emitRemark(producer)
            << "fused this op into the row program that reads its result";
      else
        emitRemark(consumer)
            << "fused this op into the row program that computes its input";
    }
    return op.getBody()->getOperations().size();
  }

  void runOnOperation() override {
    // Each fusion copies both bodies, so a long chain is joined in pieces of
    // growing size and not op by op.
    for (size_t maxOps = 32;; maxOps *= 4) {
      size_t largest = 0;
      for (RowsOp op : listPrograms(getOperation()))
        largest = std::max(largest, fuseProducers(op, maxOps));
      if (largest < maxOps)
        break;
    }
    for (RowsOp op : listPrograms(getOperation()))
      dropUnusedResults(op);
  }
};
} // namespace
