#include "SplitDomain.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

bool softmax::spans(const Position &position, unsigned dim) {
  return llvm::any_of(position, [&](const Digits &digits) {
    return llvm::is_contained(digits, dim);
  });
}

Position softmax::project(AffineMap map, const Position &loops) {
  Position position;
  for (AffineExpr result : map.getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(result);
    position.push_back(loop ? loops[loop.getPosition()] : Digits());
  }
  return position;
}

unsigned SplitDomain::addRowDim(Shapes::Size size) {
  sizes.push_back(size);
  parts.emplace_back();
  return sizes.size() - 1;
}

Digits SplitDomain::getParts(unsigned dim) const {
  if (parts[dim].empty())
    return {dim};
  Digits all;
  for (unsigned part : parts[dim])
    all.append(getParts(part));
  return all;
}

void SplitDomain::split(unsigned dim, ArrayRef<Shapes::Size> into) {
  if (dim <= kFeatures || !parts[dim].empty())
    return;
  Digits added;
  for (Shapes::Size size : into)
    added.push_back(addRowDim(size));
  parts[dim] = added;
}

/// How many of the first or the last `digits` make up `size`, or 0.
size_t SplitDomain::countDigits(ArrayRef<unsigned> digits, Shapes::Size size,
                                bool atFront) {
  for (size_t count = 1; count <= digits.size(); ++count) {
    unsigned dim = digits[atFront ? count - 1 : digits.size() - count];
    Shapes::Size own = sizes[dim];
    if (shapes.areEqual(own, size))
      return count;
    if (own.first || size.first || own.second == 0 || size.second == 0)
      return 0;
    if (own.second % size.second == 0) {
      Shapes::Size rest{nullptr, own.second / size.second};
      split(dim, {atFront ? size : rest, atFront ? rest : size});
    }
    if (size.second % own.second != 0)
      return 0;
    size.second /= own.second;
  }
  return 0;
}

/// Shares `digits` among `dims` of `tensor`, from both ends. The one in the
/// middle gets what is left, so its size may be unknown.
bool SplitDomain::distribute(ArrayRef<unsigned> digits, Value tensor,
                             ArrayRef<int64_t> dims, Position &position) {
  auto getSize = [&](int64_t dim) { return Shapes::of(tensor, dim); };
  auto wide = llvm::filter_to_vector(
      dims, [&](int64_t dim) { return getSize(dim) != Shapes::Size({}, 1); });
  for (dims = wide; dims.size() > 1;) {
    if (digits.size() == 1) {
      split(digits.front(), llvm::map_to_vector(dims, getSize));
      return false;
    }
    if (size_t first = countDigits(digits, getSize(dims.front()), true)) {
      position[dims.consume_front()].assign(digits.take_front(first));
      digits = digits.drop_front(first);
    } else if (size_t last = countDigits(digits, getSize(dims.back()), false)) {
      position[dims.consume_back()].assign(digits.take_back(last));
      digits = digits.drop_back(last);
    } else {
      return false;
    }
  }
  if (!dims.empty())
    position[dims.front()].assign(digits);
  return true;
}

std::optional<Position> SplitDomain::crossReshape(Operation *op,
                                                  const Position &position,
                                                  bool toSource) {
  Value target = toSource ? op->getOperand(0) : op->getResult(0);
  int64_t rank = cast<ShapedType>(target.getType()).getRank();
  auto getAll = [](int64_t count) {
    return llvm::to_vector<2>(llvm::seq(count));
  };
  // Groups of dimensions that hold the same elements, here and there.
  SmallVector<ReassociationIndices> from{getAll(std::ssize(position))},
      to{getAll(rank)};
  if (!isa<tensor::ReshapeOp>(op)) {
    auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
    from = expand ? expand.getReassociationIndices()
                  : cast<tensor::CollapseShapeOp>(op).getReassociationIndices();
    to.clear();
    for (int64_t dim = 0; dim < std::ssize(from); ++dim)
      to.push_back({dim});
    if (static_cast<bool>(expand) != toSource)
      std::swap(from, to);
  }
  Position crossed(rank);
  for (auto [here, there] : llvm::zip(from, to)) {
    Digits digits;
    for (int64_t dim : here)
      digits.append(position[dim]);
    if (!distribute(digits, target, there, crossed))
      return std::nullopt;
  }
  return crossed;
}
