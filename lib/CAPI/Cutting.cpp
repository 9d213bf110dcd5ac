// An outlined program for a chunk of its rows, so that a host can loop over
// them.

#include "Listing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;
namespace json = llvm::json;

namespace {
class Cutter {
public:
  Cutter(func::FuncOp callee, ArrayRef<int64_t> dims)
      : callee(callee), op(*callee.getOps<RowsOp>().begin()),
        b(op.getLoc(), op), cut(op.getDomainRank()),
        maps(op.getMaps().getAsValueRange<AffineMapAttr>()) {
    for (int64_t dim : dims)
      cut.set(dim);
    for (BlockArgument argument : callee.getArguments())
      takes.push_back(json::Array{"argument", argument.getArgNumber()});
  }

  json::Value run();

private:
  Value addArgument(StringRef kind, unsigned number, Type type);
  RankedTensorType resize(unsigned operand, int64_t size) const;
  void cutInput(OpOperand &use);
  void cutOutput(OpOperand &use);
  void keepPlaces(unsigned dim);

  func::FuncOp callee;
  RowsOp op;
  ImplicitLocOpBuilder b;
  DimSet cut;
  SmallVector<AffineMap> maps;
  /// For each argument.
  SmallVector<json::Value> takes;
};
} // namespace

Value Cutter::addArgument(StringRef kind, unsigned number, Type type) {
  takes.push_back(json::Array{kind, number});
  return callee.front().addArgument(type, op.getLoc());
}

RankedTensorType Cutter::resize(unsigned operand, int64_t size) const {
  auto type = cast<RankedTensorType>(op->getOperand(operand).getType());
  SmallVector<int64_t> shape(type.getShape());
  for (auto [own, result] : llvm::enumerate(maps[operand].getResults()))
    if (auto dim = dyn_cast<AffineDimExpr>(result);
        dim && cut.test(dim.getPosition()))
      shape[own] = size;
  return type.clone(shape);
}

/// One that the function makes itself is the same everywhere.
void Cutter::cutInput(OpOperand &use) {
  unsigned operand = use.getOperandNumber();
  if (isa<BlockArgument>(use.get()))
    return use.set(
        addArgument("operand", operand, resize(operand, ShapedType::kDynamic)));
  RankedTensorType type = resize(operand, 1);
  SplatElementsAttr splat;
  if (matchPattern(use.get(), m_Constant(&splat)))
    use.set(arith::ConstantOp::create(b, splat.resizeSplat(type)));
  else
    use.set(tensor::EmptyOp::create(b, type, ValueRange()));
  for (unsigned dim : cut.set_bits())
    maps[operand] = maps[operand].replace(
        b.getAffineDimExpr(dim), b.getAffineConstantExpr(0), cut.size(), 0);
}

void Cutter::cutOutput(OpOperand &use) {
  unsigned operand = use.getOperandNumber();
  RankedTensorType type = resize(operand, ShapedType::kDynamic);
  op.getTiedOpResult(&use).setType(type);
  if (isa<BlockArgument>(use.get()))
    return cutInput(use);
  SmallVector<Value> sizes;
  for (auto [size, result] :
       llvm::zip(type.getShape(), maps[operand].getResults())) {
    if (ShapedType::isStatic(size))
      continue;
    auto [source, own] =
        op.findOperandDim(cast<AffineDimExpr>(result).getPosition());
    sizes.push_back(tensor::DimOp::create(b, op->getOperand(source), own));
  }
  use.set(tensor::EmptyOp::create(b, type, sizes));
}

/// Positions and sizes remain those of the whole domain.
void Cutter::keepPlaces(unsigned dim) {
  Block *body = op.getBody();
  auto read = [&](StringRef kind, ArrayRef<AffineExpr> span) -> Value {
    maps.insert(maps.begin() + op.getInputs().size(),
                AffineMap::get(cut.size(), 0, span, b.getContext()));
    SmallVector<int64_t> shape(span.size(), ShapedType::kDynamic);
    op.getInputsMutable().append(
        addArgument(kind, dim, RankedTensorType::get(shape, b.getI64Type())));
    OpBuilder inner = OpBuilder::atBlockBegin(body);
    return arith::IndexCastOp::create(
        inner, op.getLoc(), b.getIndexType(),
        body->addArgument(b.getI64Type(), op.getLoc()));
  };
  AffineExpr own = b.getAffineDimExpr(dim);
  Value position, count;
  if (llvm::none_of(ArrayRef(maps).take_front(op.getInputs().size()),
                    [&](AffineMap map) { return map.isFunctionOfDim(dim); }))
    position = read("positions", own);
  for (IndexOp index : op.getOps<IndexOp>())
    if (index.getDim() == dim)
      index.replaceAllUsesWith(position = position ? position
                                                   : read("positions", own));
  for (SizeOp size : op.getOps<SizeOp>())
    if (size.getDim() == dim)
      size.replaceAllUsesWith(count = count ? count : read("count", {}));
}

json::Value Cutter::run() {
  for (OpOperand &use : op.getInputsMutable())
    cutInput(use);
  unsigned firstOutput = op.getInputs().size(), firstAdded = takes.size();
  for (unsigned dim : cut.set_bits())
    keepPlaces(dim);
  op.setMapsAttr(b.getAffineMapArrayAttr(maps));
  unsigned added = op.getInputs().size() - firstOutput;
  for (OpOperand &use : op.getOutputsMutable())
    cutOutput(use);
  // The host counts the operands as they were.
  for (json::Value &take : llvm::drop_begin(takes, firstAdded + added))
    take.getAsArray()->back() =
        *take.getAsArray()->back().getAsInteger() - added;

  Block &block = callee.front();
  for (Operation &each : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&each))
      each.erase();
  json::Array used;
  for (auto [argument, take] : llvm::zip(block.getArguments(), takes))
    if (!argument.use_empty())
      used.push_back(take);
  block.eraseArguments([](BlockArgument each) { return each.use_empty(); });
  callee.setType(
      b.getFunctionType(block.getArgumentTypes(), op.getResultTypes()));
  std::string text;
  llvm::raw_string_ostream(text) << callee << "\n";
  return json::Object{{"text", text}, {"takes", std::move(used)}};
}

json::Value softmax::cutProgram(ModuleOp module) {
  auto dims = module->getAttrOfType<DenseI64ArrayAttr>("cut.dims");
  return Cutter(*module.getOps<func::FuncOp>().begin(), dims).run();
}
