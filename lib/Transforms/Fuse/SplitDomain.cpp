#include "SplitDomain.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

Digits softmax::flatten(const Position &position) {
  Digits all;
  for (const Digits &digits : position)
    all.append(digits);
  return all;
}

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

Position softmax::unproject(AffineMap map, const Position &position) {
  Position loops(map.getNumDims());
  for (auto [result, digits] : llvm::zip(map.getResults(), position))
    if (auto loop = dyn_cast<AffineDimExpr>(result))
      loops[loop.getPosition()] = digits;
  return loops;
}

unsigned SplitDomain::add(Shapes::Size size, Role role, bool maySplit) {
  roots.push_back(dims.size());
  dims.push_back({size, role, maySplit});
  return roots.back();
}

Digits SplitDomain::getParts(unsigned dim) const {
  if (dims[dim].parts.empty())
    return {dim};
  Digits all;
  for (unsigned part : dims[dim].parts)
    all.append(getParts(part));
  return all;
}

Digits SplitDomain::getAll() const {
  Digits all;
  for (unsigned root : roots)
    all.append(getParts(root));
  return all;
}

Digits SplitDomain::getAll(Role role) const {
  Digits all = getAll();
  llvm::erase_if(all, [&](unsigned dim) { return getRole(dim) != role; });
  return all;
}

bool SplitDomain::spansAll(const Position &position, Role role) const {
  return llvm::all_of(getAll(role),
                      [&](unsigned dim) { return spans(position, dim); });
}

bool SplitDomain::spansAny(const Position &position, Role role) const {
  return llvm::any_of(flatten(position),
                      [&](unsigned dim) { return getRole(dim) == role; });
}

Digits SplitDomain::findAxes(Shapes::Size size, const Position &taken) const {
  auto isTaken = [&](unsigned dim) { return spans(taken, dim); };
  for (auto [dim, each] : llvm::enumerate(dims))
    if (each.role == Role::Axis && shapes->areEqual(each.size, size) &&
        llvm::none_of(getParts(dim), isTaken))
      return getParts(dim);
  Digits rest = getAll(Role::Axis);
  llvm::erase_if(rest, isTaken);
  int64_t product = 1;
  for (unsigned dim : rest)
    if (getSize(dim).first ||
        llvm::MulOverflow(product, getSize(dim).second, product))
      return {};
  return size == Shapes::Size(nullptr, product) ? rest : Digits();
}

void SplitDomain::split(unsigned dim, ArrayRef<Shapes::Size> into) {
  if (!dims[dim].maySplit || !dims[dim].parts.empty() ||
      !llvm::all_of(into, isUsable))
    return;
  for (Shapes::Size size : into) {
    dims[dim].parts.push_back(dims.size());
    dims.push_back({size, getRole(dim), /*maySplit=*/true});
  }
  ++splits;
}

/// How many of the first or the last `digits` make up `size`, or 0.
size_t SplitDomain::countDigits(ArrayRef<unsigned> digits, Shapes::Size size,
                                bool atFront) {
  for (size_t count = 1; count <= digits.size(); ++count) {
    unsigned dim = digits[atFront ? count - 1 : digits.size() - count];
    Shapes::Size own = getSize(dim);
    if (shapes->areEqual(own, size))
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

/// Shares `digits` among `own` of `tensor`, from both ends. The one in the
/// middle gets what is left, so its size may be unknown.
bool SplitDomain::distribute(ArrayRef<unsigned> digits, Value tensor,
                             ArrayRef<int64_t> own, Position &position) {
  auto sizeOf = [&](int64_t dim) { return Shapes::of(tensor, dim); };
  auto wide = llvm::filter_to_vector(
      own, [&](int64_t dim) { return sizeOf(dim) != Shapes::Size({}, 1); });
  for (own = wide; own.size() > 1;) {
    if (digits.size() == 1) {
      split(digits.front(), llvm::map_to_vector(own, sizeOf));
      return false;
    }
    if (size_t first = countDigits(digits, sizeOf(own.front()), true)) {
      position[own.consume_front()].assign(digits.take_front(first));
      digits = digits.drop_front(first);
    } else if (size_t last = countDigits(digits, sizeOf(own.back()), false)) {
      position[own.consume_back()].assign(digits.take_back(last));
      digits = digits.drop_back(last);
    } else {
      return false;
    }
  }
  if (!own.empty())
    position[own.front()].assign(digits);
  return true;
}

std::optional<Position>
SplitDomain::crossReshape(Operation *op, const Position &position,
                          bool toSource,
                          function_ref<bool(Shapes::Size)> mayUse) {
  isUsable = mayUse;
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
