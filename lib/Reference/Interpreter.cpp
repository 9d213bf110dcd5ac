// Walks a function, and hands each op to its definition.

#include "Ops.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

constexpr unsigned kMaxCallDepth = 64;

namespace {

class Interpreter {
public:
  explicit Interpreter(unsigned depth) : depth(depth) {}

  FailureOr<Arrays> run(func::FuncOp func, Arrays arguments);

private:
  using Results = FailureOr<Arrays>;
  Results evaluate(Operation *op);
  Results evaluateTensorOp(Operation *op, ArrayRef<const Array *> in);
  Results call(func::CallOp op);
  SmallVector<int64_t> getShape(ArrayRef<OpFoldResult> sizes) const;

  unsigned depth;
  DenseMap<Value, Array> values;
};

} // namespace

static FailureOr<Arrays> reshape(Operation *op, Array tensor,
                                 ArrayRef<int64_t> shape) {
  auto type = cast<ShapedType>(op->getResult(0).getType());
  if (llvm::product_of(shape) != llvm::product_of(tensor.shape) ||
      (type.hasRank() && failed(verifyCompatibleShape(shape, type.getShape()))))
    return emitError(op->getLoc())
           << "cannot view a tensor of shape " << formatShape(tensor.shape)
           << " as " << type;
  tensor.shape.assign(shape);
  return listOf(std::move(tensor));
}

static Array fromAttribute(DenseIntOrFPElementsAttr attr) {
  Type element = attr.getElementType();
  Array tensor = Array::zeros(element, attr.getType().getShape());
  if (isa<FloatType>(element))
    for (auto [each, number] :
         llvm::zip(tensor.elements, attr.getValues<APFloat>()))
      each.value = {number.convertToDouble()};
  else
    for (auto [value, number] :
         llvm::zip(tensor.integers, attr.getValues<APInt>()))
      value = makeInteger(number, element).integer;
  return tensor;
}

static FailureOr<Arrays> fill(Operation *op, ArrayRef<int64_t> shape,
                              const Scalar &value) {
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    return emitError(op->getLoc()) << "a size is negative";
  if (failed(Array::checkFits(op, shape)))
    return failure();
  Array tensor = Array::zeros(getElementTypeOrSelf(op->getResult(0)), shape);
  if (tensor.size() > 0) {
    tensor.set(0, value);
    llvm::fill(tensor.elements, tensor.elements[0]);
    llvm::fill(tensor.integers, value.integer);
  }
  return listOf(std::move(tensor));
}

static FailureOr<Arrays> extract(Operation *op, const Array &tensor,
                                 ArrayRef<const Array *> position) {
  int64_t index = 0;
  for (auto [coordinate, size] : llvm::zip(position, tensor.shape)) {
    int64_t own = coordinate->integers[0];
    if (own < 0 || own >= size)
      return op->emitOpError()
             << "expects an index in [0, " << size << "), but got " << own;
    index = index * size + own;
  }
  return fill(op, {}, tensor.get(index));
}

SmallVector<int64_t> Interpreter::getShape(ArrayRef<OpFoldResult> sizes) const {
  return llvm::map_to_vector(sizes, [&](OpFoldResult size) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return known ? *known : values.at(cast<Value>(size)).integers[0];
  });
}

Interpreter::Results Interpreter::call(func::CallOp op) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      op, op.getCalleeAttr());
  if (callee.isExternal() || depth == kMaxCallDepth)
    return emitError(op.getLoc())
           << "the reference cannot follow this call: it has no body, or is "
              "nested more than "
           << kMaxCallDepth << " deep";
  Arrays arguments;
  for (Value operand : op.getOperands())
    arguments.push_back(values.at(operand));
  return Interpreter(depth + 1).run(callee, std::move(arguments));
}

Interpreter::Results Interpreter::evaluateTensorOp(Operation *op,
                                                   ArrayRef<const Array *> in) {
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](tensor::EmptyOp empty) {
        return fill(op, getShape(empty.getMixedSizes()), {});
      })
      .Case([&](tensor::SplatOp splat) {
        auto sizes = getMixedValues(splat.getType().getShape(),
                                    splat.getDynamicSizes(), op->getContext());
        return fill(op, getShape(sizes), in[0]->get(0));
      })
      .Case([&](tensor::ExtractOp) {
        return extract(op, *in[0], in.drop_front());
      })
      .Case([&](tensor::FromElementsOp from) {
        Array tensor = Array::zeros(from.getType().getElementType(),
                                    from.getType().getShape());
        for (auto [index, scalar] : llvm::enumerate(in))
          tensor.set(index, scalar->get(0));
        return listOf(std::move(tensor));
      })
      .Case([&](tensor::DimOp) -> Results {
        uint64_t dim = in[1]->integers[0];
        if (dim >= in[0]->shape.size())
          return emitError(op->getLoc()) << "there is no dimension " << dim;
        return fill(op, {}, {.integer = in[0]->shape[dim]});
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
      .Default(reportUnknown);
}

Interpreter::Results Interpreter::evaluate(Operation *op) {
  auto in = llvm::map_to_vector(op->getOperands(),
                                [&](Value value) { return &values.at(value); });
  auto outside = [&](Value value) { return values.at(value).get(0); };
  if (op->hasTrait<Named>())
    return evaluateNamed(op, in);
  if (isa_and_present<tensor::TensorDialect>(op->getDialect()))
    return evaluateTensorOp(op, in);
  DenseIntOrFPElementsAttr constant;
  if (matchPattern(op, m_Constant(&constant)) &&
      constant.getElementType().isIntOrIndexOrFloat()) {
    if (failed(Array::checkFits(op, constant.getType().getShape())))
      return failure();
    return listOf(fromAttribute(constant));
  }
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](RowsOp rows) { return evaluateRows(rows, in, outside); })
      .Case([&](linalg::LinalgOp structured) {
        return evaluateStructured(structured, in, outside);
      })
      .Case([&](linalg::SoftmaxOp softmax) -> Results {
        if (op->getNumResults() != 1 || !isa<FloatType>(in[0]->element) ||
            !isa<FloatType>(in[1]->element))
          return reportUnknown(op);
        return evaluateSoftmax(op, *in[0], softmax.getDimension());
      })
      .Case([&](func::CallOp op) { return call(op); })
      .Default([&](Operation *) { return evaluateElementwise(op, in); });
}

FailureOr<Arrays> Interpreter::run(func::FuncOp func, Arrays arguments) {
  for (auto [parameter, argument] : llvm::zip(func.getArguments(), arguments))
    values[parameter] = std::move(argument);
  for (Operation &op : func.front()) {
    if (isa<func::ReturnOp>(op))
      break;
    Results results = evaluate(&op);
    if (failed(results))
      return failure();
    Arrays tensors = std::move(*results);
    for (auto [value, result] : llvm::zip(op.getResults(), tensors))
      values[value] = std::move(result);
  }
  Arrays results;
  // A large tensor is copied only if it is returned again.
  ValueRange returned = func.front().getTerminator()->getOperands();
  for (auto [number, value] : llvm::enumerate(returned)) {
    if (llvm::is_contained(returned.drop_front(number + 1), value))
      results.push_back(values[value]);
    else
      results.push_back(std::move(values[value]));
  }
  return results;
}

FailureOr<std::vector<Exact>> reference::evaluate(func::FuncOp func,
                                                  ArrayRef<Tensor> inputs) {
  Real::widenRange();
  Arrays arguments;
  for (const Tensor &input : inputs) {
    if (failed(Array::checkFits(func, input.getShape())))
      return failure();
    arguments.push_back(Array::from(input));
  }
  FailureOr<Arrays> results = Interpreter(0).run(func, std::move(arguments));
  if (failed(results))
    return failure();
  std::vector<Exact> exact;
  for (const Array &result : *results)
    exact.push_back(result.toExact());
  return exact;
}
