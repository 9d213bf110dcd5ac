// Walks a function, and hands each op to its definition.

#include "Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

constexpr unsigned kMaxCallDepth = 64;

Exact reference::makeZeros(Type element, ArrayRef<int64_t> shape) {
  Exact zeros{element, llvm::to_vector(shape)};
  int64_t count = llvm::is_contained(shape, 0) ? 0 : llvm::product_of(shape);
  if (isa<FloatType>(element)) {
    zeros.values.resize(count);
    zeros.bounds.resize(count);
  } else {
    zeros.integers.resize(count);
  }
  return zeros;
}

Scalar reference::getElement(const Exact &tensor, int64_t index) {
  if (isa<FloatType>(tensor.element))
    return {tensor.values[index], tensor.bounds[index]};
  return {.integer = tensor.integers[index]};
}

void reference::setElement(Exact &tensor, int64_t index, const Scalar &scalar) {
  if (!isa<FloatType>(tensor.element)) {
    tensor.integers[index] = scalar.integer;
    return;
  }
  tensor.values[index] = scalar.value.toDouble();
  tensor.bounds[index] = scalar.bound.toDouble();
}

namespace {

/// A scalar is kept as a tensor of rank 0.
class Interpreter {
public:
  explicit Interpreter(unsigned depth) : depth(depth) {}

  FailureOr<std::vector<Exact>> run(func::FuncOp func,
                                    std::vector<Exact> arguments);

private:
  using Results = FailureOr<std::vector<Exact>>;
  Results evaluate(Operation *op);
  Results evaluateScalar(Operation *op);
  Results call(func::CallOp op);
  SmallVector<int64_t> getShape(ArrayRef<OpFoldResult> sizes) const;

  unsigned depth;
  DenseMap<Value, Exact> values;
};

} // namespace

static std::vector<Exact> only(Exact tensor) {
  std::vector<Exact> list;
  list.push_back(std::move(tensor));
  return list;
}

static FailureOr<std::vector<Exact>> reshape(Operation *op, Exact tensor,
                                             ArrayRef<int64_t> shape) {
  auto type = cast<ShapedType>(op->getResult(0).getType());
  if (llvm::product_of(shape) != llvm::product_of(tensor.shape) ||
      (type.hasRank() && failed(verifyCompatibleShape(shape, type.getShape()))))
    return emitError(op->getLoc())
           << "cannot view a tensor of shape " << formatShape(tensor.shape)
           << " as " << type;
  tensor.shape.assign(shape);
  return only(std::move(tensor));
}

static Exact fromAttribute(DenseIntOrFPElementsAttr attr) {
  Type element = attr.getElementType();
  Exact tensor = makeZeros(element, attr.getType().getShape());
  if (isa<FloatType>(element))
    for (auto [value, number] :
         llvm::zip(tensor.values, attr.getValues<APFloat>()))
      value = number.convertToDouble();
  else
    for (auto [value, number] :
         llvm::zip(tensor.integers, attr.getValues<APInt>()))
      value = makeInteger(number, element).integer;
  return tensor;
}

SmallVector<int64_t> Interpreter::getShape(ArrayRef<OpFoldResult> sizes) const {
  return llvm::map_to_vector(sizes, [&](OpFoldResult size) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return known ? *known : values.at(cast<Value>(size)).integers[0];
  });
}

Interpreter::Results Interpreter::evaluateScalar(Operation *op) {
  DenseIntOrFPElementsAttr constant;
  if (matchPattern(op, m_Constant(&constant)) &&
      constant.getElementType().isIntOrFloat())
    return only(fromAttribute(constant));
  ScalarFunction function = getScalarFunction(op);
  if (!function)
    return emitError(op->getLoc())
           << "the reference cannot evaluate '" << op->getName() << "'";
  std::vector<Scalar> operands;
  for (Value operand : op->getOperands())
    operands.push_back(getElement(values.at(operand), 0));
  Exact result = makeZeros(op->getResult(0).getType(), {});
  setElement(result, 0,
             function(llvm::to_vector_of<const Scalar *>(
                 llvm::make_pointer_range(operands))));
  return only(result);
}

Interpreter::Results Interpreter::call(func::CallOp op) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      op, op.getCalleeAttr());
  if (callee.isExternal() || depth == kMaxCallDepth)
    return emitError(op.getLoc())
           << "the reference cannot follow this call: it has no body, or is "
              "nested more than "
           << kMaxCallDepth << " deep";
  std::vector<Exact> arguments;
  for (Value operand : op.getOperands())
    arguments.push_back(values.at(operand));
  return Interpreter(depth + 1).run(callee, std::move(arguments));
}

Interpreter::Results Interpreter::evaluate(Operation *op) {
  auto in = llvm::map_to_vector(op->getOperands(),
                                [&](Value value) { return &values.at(value); });
  Type element =
      op->getNumResults() ? getElementTypeOrSelf(op->getResult(0)) : Type();
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](softmax::SoftmaxOp op) {
        return only(
            evaluateSoftmax(*in[0], op.getAxes().front(), element));
      })
      .Case([&](linalg::SoftmaxOp softmax) -> Results {
        if (!isa_and_present<FloatType>(element) ||
            !isa<FloatType>(in[0]->element))
          return evaluateScalar(op);
        return only(evaluateSoftmax(*in[0], softmax.getDimensionAttr().getInt(),
                                    element));
      })
      .Case([&](RowsOp op) {
        return evaluateRows(op, in, [&](Value value) {
          return getElement(values.at(value), 0);
        });
      })
      .Case([&](func::CallOp op) { return call(op); })
      .Case([&](tensor::EmptyOp op) -> Results {
        SmallVector<int64_t> shape = getShape(op.getMixedSizes());
        if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
          return emitError(op.getLoc()) << "a size is negative";
        return only(makeZeros(element, shape));
      })
      .Case([&](tensor::DimOp) -> Results {
        uint64_t dim = in[1]->integers[0];
        if (dim >= in[0]->shape.size())
          return emitError(op->getLoc()) << "there is no dimension " << dim;
        return only({.element = element, .integers = {in[0]->shape[dim]}});
      })
      .Case([&](tensor::CastOp) { return reshape(op, *in[0], in[0]->shape); })
      .Case([&](tensor::ExpandShapeOp expand) {
        return reshape(op, *in[0], getShape(expand.getMixedOutputShape()));
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        SmallVector<int64_t> shape;
        for (const auto &group : collapse.getReassociationIndices())
          shape.push_back(llvm::product_of(
              ArrayRef(in[0]->shape).slice(group.front(), group.size())));
        return reshape(op, *in[0], shape);
      })
      .Default([&](Operation *) { return evaluateScalar(op); });
}

FailureOr<std::vector<Exact>> Interpreter::run(func::FuncOp func,
                                               std::vector<Exact> arguments) {
  for (auto [parameter, argument] : llvm::zip(func.getArguments(), arguments))
    values[parameter] = std::move(argument);
  for (Operation &op : func.front()) {
    if (isa<func::ReturnOp>(op))
      break;
    Results results = evaluate(&op);
    if (failed(results))
      return failure();
    std::vector<Exact> tensors = std::move(*results);
    for (auto [value, result] : llvm::zip(op.getResults(), tensors))
      values[value] = std::move(result);
  }
  std::vector<Exact> results;
  for (Value value : func.front().getTerminator()->getOperands())
    results.push_back(values.at(value));
  return results;
}

FailureOr<std::vector<Exact>> reference::evaluate(func::FuncOp func,
                                                  ArrayRef<Tensor> inputs) {
  Real::widenRange();
  std::vector<Exact> arguments;
  for (const Tensor &input : inputs) {
    Exact &exact = arguments.emplace_back(
        makeZeros(input.getElementType(), input.getShape()));
    for (int64_t index = 0; index < std::ssize(exact.values); ++index)
      exact.values[index] = input.getFloat(index);
    for (int64_t index = 0; index < std::ssize(exact.integers); ++index)
      exact.integers[index] = input.getInteger(index);
  }
  return Interpreter(0).run(func, std::move(arguments));
}
