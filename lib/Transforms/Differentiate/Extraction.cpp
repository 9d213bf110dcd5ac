#include "Extraction.h"

#include "../Fuse/RowsBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// What a program computes by itself. It reads all else.
enum class Scope : uint8_t {
  /// All, on the domain of the forward program.
  Whole,
  /// Its targets' sums, and what varies along the row.
  Elements,
  /// What is the same along the row. It sums along the side.
  Rows
};

/// The part of the joint program that some targets need.
struct Slice {
  Scope scope;
  DimSet axes;
  SmallVector<Target> targets;
  SetVector<Value> reads;
  SmallVector<Operation *> code;
};

class Extractor {
public:
  Extractor(Joint &joint, Operation *anchor)
      : joint(joint), anchor(anchor), outside(joint.program.getLoc(), anchor) {}

  Values extract(ArrayRef<Target> targets);

private:
  bool isRead(Value value, const Slice &slice);
  bool dependsOn(Value value, function_ref<bool(Operation *)> isSource);
  void collect(Slice &slice);
  Target describe(Value value);
  void store(ArrayRef<Value> values);
  OpFoldResult getSize(unsigned dim);
  Value allocate(const Target &target);
  DimSet getRowDims(const Target &target) const;
  DimSet findDomain(const Slice &slice);
  void copy(Operation *op, RowsBuilder &builder, const Slice &slice,
            const DimSet &domain, IRMapping &copies);
  Values emit(Slice slice);

  Joint &joint;
  Operation *anchor;
  ImplicitLocOpBuilder outside;
  DenseMap<Value, Joint::Operand> tensors;
};

} // namespace

bool Extractor::dependsOn(Value value,
                          function_ref<bool(Operation *)> isSource) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op || op->getBlock() != joint.copy->getBody())
      continue;
    if (isSource(op))
      return true;
    if (!joint.apart.contains(reached[next]))
      reached.insert_range(op->getOperands());
  }
  return false;
}

bool Extractor::isRead(Value value, const Slice &slice) {
  Operation *op = value.getDefiningOp();
  if (!op || joint.stored.contains(value))
    return true;
  auto isOwn = [&](Operation *each) {
    return llvm::any_of(slice.targets, [&](const Target &target) {
      return target.sum == each;
    });
  };
  if (Operation *reduction = joint.apart.lookup(value))
    return !isOwn(reduction);
  if (slice.scope != Scope::Elements)
    return slice.scope == Scope::Rows && op->hasTrait<Reduction>();
  auto reduces = [&](Operation *each) {
    return (each->hasTrait<Reduction>() || isa<SideSumOp>(each)) &&
           !joint.apart.contains(each->getResult(0));
  };
  if (joint.variesInRow(value) || dependsOn(value, isOwn))
    return false;
  bool isWidened = isa<arith::ExtFOp>(op) && !op->getOperand(0).getDefiningOp();
  return dependsOn(value, reduces) || (joint.variesOnSide(value) && !isWidened);
}

void Extractor::collect(Slice &slice) {
  Block *body = joint.copy->getBody();
  SetVector<Value> needed;
  for (const Target &target : slice.targets)
    needed.insert(target.value);
  // A bad label fails the backward pass too.
  if (slice.scope == Scope::Whole)
    for (CheckIndexOp check : body->getOps<CheckIndexOp>()) {
      slice.code.push_back(check);
      needed.insert_range(check->getOperands());
    }
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (value.getParentBlock() != body)
      continue;
    if (isRead(value, slice)) {
      slice.reads.insert(value);
      continue;
    }
    slice.code.push_back(value.getDefiningOp());
    needed.insert_range(value.getDefiningOp()->getOperands());
  }
  llvm::sort(slice.code,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  slice.code.erase(llvm::unique(slice.code), slice.code.end());
}

/// A tensor for a value that is stored.
Target Extractor::describe(Value value) {
  DimSet dims = joint.getDims(value);
  if (!joint.apart.contains(value))
    dims |= joint.program.getRowDims();
  SmallVector<int64_t> domain = joint.program.getStaticDomain(), shape;
  for (unsigned dim : dims.set_bits())
    shape.push_back(domain[dim]);
  Type type =
      value.getType().isIndex() ? outside.getI64Type() : value.getType();
  return {value,
          AffineMap::getMultiDimMapWithTargets(dims.size(),
                                               llvm::to_vector(dims.set_bits()),
                                               value.getContext()),
          RankedTensorType::get(shape, type), nullptr};
}

void Extractor::store(ArrayRef<Value> values) {
  SmallVector<Target> perRow, perFeature, sums;
  for (Value value : values) {
    Value source = joint.stored.lookup_or(value, value);
    if (auto argument = dyn_cast<BlockArgument>(source))
      tensors[value] = joint.getOperand(argument);
    if (tensors.contains(value))
      continue;
    Target target = describe(value);
    target.sum = joint.fused && value.getDefiningOp<SumOp>()
                     ? value.getDefiningOp()
                     : joint.apart.lookup(value);
    bool isWide = joint.fused && joint.variesOnSide(value);
    (target.sum ? sums : isWide ? perFeature : perRow).push_back(target);
  }
  auto keep = [&](Scope scope, const DimSet &axes, ArrayRef<Target> targets) {
    for (auto [target, tensor] :
         llvm::zip(targets, emit({scope, axes, llvm::to_vector(targets)})))
      tensors[target.value] = {tensor, target.map};
  };
  // One sum may need another.
  for (const Target &target : sums)
    if (!tensors.contains(target.value))
      keep(Scope::Elements, joint.getAxes(target.sum), target);
  for (const Target &target : perFeature)
    keep(Scope::Rows, joint.sides, target);
  if (!perRow.empty())
    keep(joint.fused ? Scope::Rows : Scope::Whole,
         joint.fused ? joint.sides : joint.axes, perRow);
}

OpFoldResult Extractor::getSize(unsigned dim) {
  RowsOp program = joint.program;
  if (int64_t size = program.getStaticDomain()[dim]; ShapedType::isStatic(size))
    return outside.getIndexAttr(size);
  auto [operand, own] = program.findOperandDim(dim);
  return emitSize(outside, program.getOperand(operand), own);
}

Value Extractor::allocate(const Target &target) {
  SmallVector<OpFoldResult> sizes;
  for (AffineExpr result : target.map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    sizes.push_back(dim ? getSize(dim.getPosition()) : outside.getIndexAttr(1));
  }
  return tensor::EmptyOp::create(outside, sizes, target.type.getElementType());
}

DimSet Extractor::getRowDims(const Target &target) const {
  DimSet dims = ~joint.sides;
  for (unsigned dim = 0; dim < dims.size(); ++dim)
    dims[dim] = dims[dim] && target.map.isFunctionOfDim(dim);
  return dims;
}

DimSet Extractor::findDomain(const Slice &slice) {
  DimSet domain(joint.axes.size());
  auto add = [&](AffineMap map) {
    for (unsigned dim = 0; dim < domain.size(); ++dim)
      domain[dim] = domain[dim] || map.isFunctionOfDim(dim);
  };
  for (Value read : slice.reads)
    add(tensors.at(read).map);
  for (const Target &target : slice.targets)
    add(target.map);
  for (Operation *op : slice.code) {
    for (Value result : op->getResults())
      domain |= joint.getDims(result);
    if (op->hasTrait<Reduction>())
      domain |= joint.getAxes(op);
    if (auto sum = dyn_cast<SideSumOp>(op))
      domain.set(sum.getDim());
    if (auto dot = dyn_cast<DotOp>(op))
      domain.set(dot.getContractedDim());
  }
  return domain;
}

/// The number of `dim` among those of `domain`.
static int64_t renumber(const DimSet &domain, int64_t dim) {
  return llvm::count_if(domain.set_bits(),
                        [&](int64_t each) { return each < dim; });
}

void Extractor::copy(Operation *op, RowsBuilder &builder, const Slice &slice,
                     const DimSet &domain, IRMapping &copies) {
  ImplicitLocOpBuilder &b = builder.b;
  FloatBuilder &f = builder.f;
  b.setLoc(op->getLoc());
  Values in = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return copies.lookupOrDefault(operand);
  });
  auto give = [&](Value value) { copies.map(op->getResult(0), value); };
  if (auto size = dyn_cast<SizeOp>(op); size && !domain.test(size.getDim()))
    return give(getValueOrCreateConstantIndexOp(outside, op->getLoc(),
                                                getSize(size.getDim())));
  if (isa<SideSumOp>(op) && slice.axes.anyCommon(joint.sides))
    return give(SumOp::create(b, in[0]));
  if (isa<PivotOp>(op) && !ShiftOp::findScore(in[0]))
    return give(f.pivot(in[0]));
  // A score that is computed in another order may pass the stored maximum.
  if (isa<ShiftOp>(op) && !ShiftOp::findMax(in[0], in[1]))
    return give(f.scale(f.min(f.sub(in[0], in[1]), f.like(in[0], 0)),
                        in.size() > 2 ? in[2] : nullptr));

  Operation *made = b.clone(*op, copies);
  auto dot = dyn_cast<DotOp>(op);
  if (auto dim = dyn_cast_if_present<IntegerAttr>(op->getAttr("dim"));
      dim || dot)
    made->setAttr("dim",
                  b.getI64IntegerAttr(renumber(
                      domain, dot ? dot.getContractedDim() : dim.getInt())));
  if (auto exp = dyn_cast<math::ExpOp>(made);
      exp && joint.fused && op->getOperand(0).getDefiningOp<ShiftOp>())
    markQuick(exp);
}

Values Extractor::emit(Slice slice) {
  collect(slice);
  store(slice.reads.getArrayRef());
  DimSet domain = findDomain(slice);
  // A row can take the place of one side only.
  if (slice.scope == Scope::Rows && (domain & joint.sides).count() > 1)
    slice.axes.reset();
  auto list = [&](const DimSet &dims) {
    return llvm::map_to_vector((dims & domain).set_bits(), [&](int64_t dim) {
      return renumber(domain, dim);
    });
  };
  auto compress = [&](AffineMap map) { return compressDims(map, ~domain); };
  RowsBuilder builder(anchor, domain.count(), list(slice.axes),
                      list(joint.sides & ~slice.axes));
  builder.outside.setLoc(outside.getLoc());
  IRMapping copies;
  for (Value read : slice.reads) {
    const Joint::Operand &source = tensors.at(read);
    Value element = builder.read(source.tensor, compress(source.map));
    if (read.getType().isIndex())
      element = arith::IndexCastOp::create(builder.b, read.getType(), element);
    copies.map(read, element);
  }
  for (Operation *op : slice.code)
    copy(op, builder, slice, domain, copies);
  for (const Target &target : slice.targets) {
    Value value = copies.lookupOrDefault(target.value);
    if (value.getType().isIndex())
      value =
          arith::IndexCastOp::create(builder.b, builder.b.getI64Type(), value);
    builder.write(allocate(target), compress(target.map), value);
  }
  // A dimension takes its size from an operand.
  for (auto [own, dim] : llvm::enumerate(domain.set_bits()))
    if (!builder.spans(own))
      builder.read(
          tensor::EmptyOp::create(outside, ArrayRef(getSize(dim)),
                                  outside.getI8Type()),
          AffineMap::get(domain.count(), 0, outside.getAffineDimExpr(own)));
  RowsOp made = builder.finish();
  if (joint.fused)
    made->setDiscardableAttr(kStable, outside.getUnitAttr());
  return made.getResults();
}

Values Extractor::extract(ArrayRef<Target> targets) {
  SmallVector<Slice, 0> slices;
  SmallVector<std::pair<size_t, size_t>> places;
  for (const Target &target : targets) {
    Slice wanted{Scope::Whole, joint.axes};
    if (target.sum)
      wanted = {Scope::Elements, joint.getAxes(target.sum)};
    else if (joint.fused && joint.variesInRow(target.value))
      wanted = {Scope::Elements, DimSet(joint.axes.size())};
    else if (joint.fused)
      wanted = {Scope::Rows, joint.sides};
    auto *slice = llvm::find_if(slices, [&](const Slice &each) {
      return each.scope == wanted.scope && each.axes == wanted.axes &&
             (each.scope != Scope::Elements ||
              getRowDims(each.targets.front()) == getRowDims(target));
    });
    if (slice == slices.end())
      slice = &slices.emplace_back(wanted);
    places.emplace_back(slice - slices.begin(), slice->targets.size());
    slice->targets.push_back(target);
  }
  // One program then stores what they all read, and they follow each other.
  SetVector<Value> reads;
  for (Slice slice : slices) {
    collect(slice);
    reads.insert_range(slice.reads);
  }
  store(reads.getArrayRef());
  auto results = llvm::map_to_vector(
      slices, [&](const Slice &slice) { return emit(slice); });
  Values found;
  for (auto [target, place] : llvm::zip(targets, places))
    found.push_back(outside.createOrFold<tensor::CastOp>(
        target.type, results[place.first][place.second]));
  return found;
}

Values softmax::extract(Joint &joint, ArrayRef<Target> targets,
                        Operation *anchor) {
  return Extractor(joint, anchor).extract(targets);
}
