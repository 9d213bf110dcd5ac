// Walks a function, and hands each op to its definition.

#include "Slices.h"
#include "Structured.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Shape/IR/Shape.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <unordered_map>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

constexpr unsigned kMaxCallDepth = 64;

namespace {

struct HashValue {
  size_t operator()(Value value) const { return hash_value(value); }
};

class Interpreter : Scope {
public:
  explicit Interpreter(unsigned depth) : depth(depth) {}

  FailureOr<Arrays> run(func::FuncOp func, Arrays arguments);

private:
  using Results = FailureOr<Arrays>;
  Scalar get(Value value) const override { return values.at(value).get(0); }
  void set(Value value, const Scalar &scalar) override;
  LogicalResult execute(Operation *op) override;
  Results runBlock(Block &block, Arrays arguments);
  Results runLoop(scf::ForOp op);
  Results runLoop(scf::WhileOp op);
  Results generate(Operation *op, ArrayRef<int64_t> shape);
  Results pad(tensor::PadOp op, const Array &source);
  Slice getSlice(OffsetSizeAndStrideOpInterface op) const;
  Results evaluate(Operation *op);
  Results evaluateTensorOp(Operation *op, ArrayRef<const Array *> in);
  Results call(func::CallOp op);
  SmallVector<int64_t> getShape(ArrayRef<OpFoldResult> sizes) const;

  unsigned depth;
  /// Evaluating a region adds values, and must not move those in use.
  std::unordered_map<Value, Array, HashValue> values;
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

/// Null unless all of its elements are in the file.
static DenseIntOrFPElementsAttr readResource(DenseResourceElementsAttr attr) {
  ShapedType type = attr.getType();
  ArrayRef<char> bytes = attr.getData();
  if (!type.getElementType().isIntOrFloat() ||
      std::ssize(bytes) !=
          type.getNumElements() * ((type.getElementTypeBitWidth() + 7) / 8))
    return nullptr;
  return cast<DenseIntOrFPElementsAttr>(
      type.getElementType().isInteger(1)
          ? DenseElementsAttr::get(type, llvm::to_vector_of<bool>(bytes))
          : DenseElementsAttr::getFromRawBuffer(type, bytes));
}

static FailureOr<Arrays> concatenate(tensor::ConcatOp op,
                                     ArrayRef<const Array *> parts) {
  SmallVector<int64_t> shape = parts.front()->shape;
  uint64_t axis = op.getDim();
  for (const Array *part : parts.drop_front())
    shape[axis] += part->shape[axis];
  if (failed(Array::checkFits(op, shape)))
    return failure();
  Array whole = Array::zeros(parts.front()->element, shape);
  Slice slice{SmallVector<int64_t>(shape.size(), 0), shape,
              SmallVector<int64_t>(shape.size(), 1)};
  for (const Array *part : parts) {
    slice.sizes[axis] = part->shape[axis];
    if (failed(writeSlice(op, *part, whole, slice)))
      return failure();
    slice.offsets[axis] += part->shape[axis];
  }
  return listOf(std::move(whole));
}

static Array fromIndex(MLIRContext *context, int64_t index) {
  Array scalar = Array::zeros(IndexType::get(context), {});
  scalar.integers[0] = index;
  return scalar;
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

Slice Interpreter::getSlice(OffsetSizeAndStrideOpInterface op) const {
  return {getShape(op.getMixedOffsets()), getShape(op.getMixedSizes()),
          getShape(op.getMixedStrides())};
}

void Interpreter::set(Value value, const Scalar &scalar) {
  values[value] = Array::zeros(value.getType(), {});
  values[value].set(0, scalar);
}

LogicalResult Interpreter::execute(Operation *op) {
  Results results = evaluate(op);
  if (failed(results))
    return failure();
  Arrays tensors = std::move(*results);
  for (auto [value, result] : llvm::zip(op->getResults(), tensors))
    values[value] = std::move(result);
  return success();
}

Interpreter::Results Interpreter::runBlock(Block &block, Arrays arguments) {
  for (auto [parameter, argument] : llvm::zip(block.getArguments(), arguments))
    values[parameter] = std::move(argument);
  for (Operation &op : block.without_terminator())
    if (failed(execute(&op)))
      return failure();
  Arrays results;
  for (Value value : block.getTerminator()->getOperands())
    results.push_back(values.at(value));
  return results;
}

Interpreter::Results Interpreter::runLoop(scf::ForOp op) {
  int64_t step = get(op.getStep()).integer;
  if (step <= 0 || op.getUnsignedCmp())
    return reportUnknown(op);
  Arrays carried;
  for (Value value : op.getInitArgs())
    carried.push_back(values.at(value));
  for (__int128_t index = get(op.getLowerBound()).integer;
       index < get(op.getUpperBound()).integer; index += step) {
    set(op.getInductionVar(), {.integer = static_cast<int64_t>(index)});
    carried.insert(carried.begin(), values.at(op.getInductionVar()));
    Results next = runBlock(*op.getBody(), std::move(carried));
    if (failed(next))
      return failure();
    carried = std::move(*next);
  }
  return carried;
}

Interpreter::Results Interpreter::runLoop(scf::WhileOp op) {
  Results carried = Arrays();
  for (Value value : op.getInits())
    carried->push_back(values.at(value));
  while (succeeded(carried)) {
    Results tested = runBlock(*op.getBeforeBody(), std::move(*carried));
    if (failed(tested))
      break;
    bool goesOn = tested->front().integers[0];
    tested->erase(tested->begin());
    if (!goesOn)
      return tested;
    carried = runBlock(*op.getAfterBody(), std::move(*tested));
  }
  return failure();
}

/// A tensor of what the region of `op` gives for each position.
Interpreter::Results Interpreter::generate(Operation *op,
                                           ArrayRef<int64_t> shape) {
  Results tensor = fill(op, shape, {});
  for (int64_t index = 0; succeeded(tensor) && index < tensor->front().size();
       ++index) {
    Arrays coordinates;
    int64_t rest = index;
    for (int64_t size : llvm::reverse(shape)) {
      coordinates.insert(coordinates.begin(),
                         fromIndex(op->getContext(), rest % size));
      rest /= size;
    }
    Results element =
        runBlock(op->getRegion(0).front(), std::move(coordinates));
    if (failed(element))
      return failure();
    tensor->front().set(index, element->front().get(0));
  }
  return tensor;
}

Interpreter::Results Interpreter::pad(tensor::PadOp op, const Array &source) {
  Slice slice{getShape(op.getMixedLowPad()), source.shape,
              SmallVector<int64_t>(source.shape.size(), 1)};
  SmallVector<int64_t> shape = getShape(op.getMixedHighPad());
  for (auto [size, low, own] : llvm::zip(shape, slice.offsets, source.shape))
    size += low + own;
  Results padded = generate(op, shape);
  if (failed(padded) || failed(writeSlice(op, source, padded->front(), slice)))
    return failure();
  return padded;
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
      .Case([&](tensor::ReshapeOp) {
        return reshape(op, *in[0], in[1]->integers);
      })
      .Case([&](tensor::ConcatOp concat) { return concatenate(concat, in); })
      .Case([&](tensor::PadOp padding) { return pad(padding, *in[0]); })
      .Case([&](tensor::GenerateOp generator) {
        return generate(op,
                        getShape(getMixedValues(generator.getType().getShape(),
                                                generator.getDynamicExtents(),
                                                op->getContext())));
      })
      .Case([&](tensor::ExtractSliceOp slice) -> Results {
        FailureOr<Array> part = readSlice(op, *in[0], getSlice(slice));
        if (failed(part))
          return failure();
        SmallVector<int64_t> shape;
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [dim, size] : llvm::enumerate(part->shape))
          if (!dropped.test(dim))
            shape.push_back(size);
        return reshape(op, std::move(*part), shape);
      })
      .Case([&](tensor::InsertSliceOp slice) -> Results {
        Array whole = *in[1];
        if (failed(writeSlice(op, *in[0], whole, getSlice(slice))))
          return failure();
        return listOf(std::move(whole));
      })
      .Case([&](tensor::InsertOp insert) -> Results {
        Array whole = *in[1];
        SmallVector<int64_t> ones(whole.shape.size(), 1);
        Slice slice{getShape(getAsOpFoldResult(insert.getIndices())), ones,
                    ones};
        if (failed(writeSlice(op, *in[0], whole, slice)))
          return failure();
        return listOf(std::move(whole));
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
  if (DenseResourceElementsAttr resource;
      matchPattern(op, m_Constant(&resource)))
    constant = readResource(resource);
  if ((constant || matchPattern(op, m_Constant(&constant))) &&
      constant.getElementType().isIntOrIndexOrFloat()) {
    if (failed(Array::checkFits(op, constant.getType().getShape())))
      return failure();
    return listOf(fromAttribute(constant));
  }
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](RowsOp rows) { return evaluateRows(rows, in, outside); })
      .Case([&](linalg::LinalgOp structured) {
        return evaluateStructured(structured, in, *this);
      })
      .Case([&](linalg::SoftmaxOp softmax) -> Results {
        if (op->getNumResults() != 1 || !isa<FloatType>(in[0]->element) ||
            !isa<FloatType>(in[1]->element))
          return reportUnknown(op);
        return evaluateSoftmax(op, *in[0], softmax.getDimension());
      })
      .Case([&](scf::IfOp choice) -> Results {
        Region &taken = choice->getRegion(in[0]->integers[0] ? 0 : 1);
        return taken.empty() ? Arrays() : runBlock(taken.front(), {});
      })
      .Case([&](scf::IndexSwitchOp choice) {
        const auto *found = llvm::find(choice.getCases(), in[0]->integers[0]);
        return runBlock(
            found == choice.getCases().end()
                ? choice.getDefaultBlock()
                : choice.getCaseBlock(found - choice.getCases().begin()),
            {});
      })
      .Case<scf::ForOp, scf::WhileOp>([&](auto loop) { return runLoop(loop); })
      .Case([&](math::SincosOp both) -> Results {
        Arrays results;
        for (StringRef name : {"math.sin", "math.cos"}) {
          OwningOpRef<Operation *> one = Operation::create(OperationState(
              op->getLoc(), name, both.getOperand(), both.getSin().getType()));
          Results own = evaluateElementwise(*one, in);
          if (failed(own))
            return failure();
          results.push_back(std::move(own->front()));
        }
        return results;
      })
      .Case([&](cf::AssertOp check) -> Results {
        if (!in[0]->integers[0])
          return emitError(op->getLoc()) << check.getMsg();
        return Arrays();
      })
      .Case<affine::AffineApplyOp, affine::AffineMaxOp, affine::AffineMinOp>(
          [&](auto own) {
            AffineMap map = own.getAffineMap();
            auto operands = getShape(getAsOpFoldResult(op->getOperands()));
            auto all =
                llvm::map_to_vector(map.getResults(), [&](AffineExpr each) {
                  return evaluateIndex(each, operands, map.getNumDims());
                });
            return fill(op, {},
                        {.integer = isa<affine::AffineMinOp>(op)
                                        ? *llvm::min_element(all)
                                        : *llvm::max_element(all)});
          })
      .Case([&](shape::ShapeOfOp) {
        Array shape = Array::zeros(IndexType::get(op->getContext()),
                                   std::ssize(in[0]->shape));
        llvm::copy(in[0]->shape, shape.integers.begin());
        return listOf(std::move(shape));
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
    if (failed(execute(&op)))
      return failure();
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
