// A row program as written: op by op, each on a whole row.

#include "Ops.h"
#include "Reductions.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "softmax/Dialect/Forms.h"
#include <map>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

namespace {

class RowInterpreter {
public:
  RowInterpreter(RowsOp op, ArrayRef<const Array *> operands)
      : op(op), operands(operands), sizes(op.getDomainRank(), -1),
        position(sizes.size()), form(getForm(op)), variation(op) {}

  LogicalResult findSizes();
  LogicalResult prepareBody(Captures outside);
  FailureOr<Arrays> run();

private:
  /// A line has entries along a `Side`, and is at one place of each `Depth`:
  /// attention's first side dimension, and all those of a general program.
  enum class Kind { Row, Reduced, Side, Depth };
  /// Takes a column of the row and a place on the side.
  using Entry = function_ref<Scalar(int64_t, int64_t)>;

  void setPosition(Kind kind, int64_t flat);
  void moveTo(int64_t column, int64_t place);
  int64_t locate(unsigned operand) const;
  Span getSpan(unsigned operand);
  void forEachEntry(Span span,
                    function_ref<void(int64_t, int64_t)> visit) const;
  Line tabulate(Span span, Entry entry) const;
  Line evaluateIndex(unsigned dim);
  Line evaluateDot(DotOp dot);
  Line evaluate(Operation *inner, const DenseMap<Value, Line> &overrides);
  SmallVector<Line, 2> evaluateResults(Operation *inner);
  Line readInput(unsigned input);
  void evaluateBody();
  void forEachDepth(const DimSet &dims, function_ref<void()> visit);
  Line &getKept(Value value);
  Line sumAlong(Operation *inner, int64_t dim);
  LogicalResult evaluateGeneralBody();
  void write(unsigned operand, const Line &line, Array &result);
  LogicalResult checkIndices();
  LogicalResult checkDivisors(Operation *inner);

  RowsOp op;
  ArrayRef<const Array *> operands;
  SmallVector<int64_t> sizes, position;
  Form form;
  Variation variation;
  SmallVector<Kind> kinds;
  /// By operand and dimension of the domain.
  SmallVector<SmallVector<int64_t>> strides;
  int64_t rows = 1, width = 1, sideSize = 1;
  DenseMap<Operation *, ScalarFunction> functions;
  DenseMap<Value, Line> lines;
  ValueInput values;
  /// In a general program: the lines of each value, by place along the sides.
  std::map<std::pair<void *, int64_t>, Line> kept;
};

} // namespace

LogicalResult RowInterpreter::findSizes() {
  for (auto [number, operand] : llvm::enumerate(operands)) {
    SmallVector<int64_t> dense = getDenseStrides(operand->shape);
    strides.emplace_back(sizes.size());
    for (auto [own, expr] : llvm::enumerate(op.getMap(number).getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (!dim)
        continue;
      int64_t &size = sizes[dim.getPosition()];
      if (size >= 0 && size != operand->shape[own])
        return emitError(op.getLoc())
               << "operand " << number << ": expected size " << size
               << " in dimension " << own << ", but found "
               << operand->shape[own];
      size = operand->shape[own];
      strides.back()[dim.getPosition()] = dense[own];
    }
  }
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (form == Form::General
            ? llvm::is_contained(op.getSide(), dim)
            : form == Form::Attention && dim == op.getSide().front()) {
      kinds.push_back(Kind::Depth);
      continue;
    }
    bool isReduced = llvm::is_contained(op.getAxes(), dim);
    bool isSide = llvm::is_contained(op.getSide(), dim);
    kinds.push_back(isReduced ? Kind::Reduced
                    : isSide  ? Kind::Side
                              : Kind::Row);
    (isReduced ? width : isSide ? sideSize : rows) *= sizes[dim];
  }
  return success();
}

LogicalResult RowInterpreter::prepareBody(Captures outside) {
  for (Operation &inner : *op.getBody()) {
    for (Value operand : inner.getOperands())
      if (operand.getParentBlock() != op.getBody())
        lines[operand] = Line::uniform(outside(operand));
    if (isa<LargestOp>(inner) && width < sideSize)
      return inner.emitOpError() << "expects rows of at least " << sideSize
                                 << " elements, but got " << width;
    functions[&inner] = getScalarFunction(&inner);
    if (!functions[&inner] && !isa<SoftmaxDialect>(inner.getDialect()))
      return reportUnknown(&inner);
  }
  return success();
}

/// Sets the coordinates of one kind from their flat index.
void RowInterpreter::setPosition(Kind kind, int64_t flat) {
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    if (kinds[dim] != kind)
      continue;
    position[dim] = flat % sizes[dim];
    flat /= sizes[dim];
  }
}

void RowInterpreter::moveTo(int64_t column, int64_t place) {
  if (width > 0)
    setPosition(Kind::Reduced, column);
  setPosition(Kind::Side, place);
}

int64_t RowInterpreter::locate(unsigned operand) const {
  int64_t index = 0;
  for (auto [coordinate, stride] : llvm::zip(position, strides[operand]))
    index += coordinate * stride;
  return index;
}

Span RowInterpreter::getSpan(unsigned operand) {
  auto spans = [&](int64_t dim) {
    return op.getMap(operand).isFunctionOfDim(dim);
  };
  return {llvm::any_of(op.getAxes(), spans), form != Form::General &&
                                                 !op.getSide().empty() &&
                                                 spans(op.getSide().back())};
}

void RowInterpreter::forEachEntry(
    Span span, function_ref<void(int64_t, int64_t)> visit) const {
  for (int64_t column = 0; column < (span.row ? width : 1); ++column)
    for (int64_t place = 0; place < (span.side ? sideSize : 1); ++place)
      visit(column, place);
}

Line RowInterpreter::tabulate(Span span, Entry entry) const {
  Line line{{}, span, span.side ? sideSize : 1};
  line.entries.reserve((span.row ? width : 1) * line.places);
  forEachEntry(span, [&](int64_t column, int64_t place) {
    line.entries.push_back(entry(column, place));
  });
  return line;
}

Line RowInterpreter::evaluateIndex(unsigned dim) {
  Span span{kinds[dim] == Kind::Reduced, kinds[dim] == Kind::Side};
  return tabulate(span, [&](int64_t column, int64_t place) {
    moveTo(column, place);
    return Scalar{.integer = position[dim]};
  });
}

Line RowInterpreter::evaluateDot(DotOp dot) {
  int64_t dim = op.getSide().front();
  auto get = [&](Value argument, int64_t d) {
    unsigned input = cast<BlockArgument>(argument).getArgNumber();
    return operands[input]->get(locate(input) + d * strides[input][dim]);
  };
  std::vector<Scalar> query;
  query.reserve(sizes[dim]);
  for (int64_t d = 0; d < sizes[dim]; ++d)
    query.push_back(get(dot.getQuery(), d));
  return tabulate({.row = true}, [&](int64_t column, int64_t) {
    moveTo(column, 0);
    return multiplyAndAdd(
        query, [&](int64_t d) { return get(dot.getKey(), d); }, dot.getType());
  });
}

/// An operand that is among `overrides` is taken from there.
Line RowInterpreter::evaluate(Operation *inner,
                              const DenseMap<Value, Line> &overrides) {
  if (auto dot = dyn_cast<DotOp>(inner))
    return evaluateDot(dot);
  if (auto size = dyn_cast<SizeOp>(inner))
    return Line::uniform({.integer = sizes[size.getDim()]});
  if (auto index = dyn_cast<IndexOp>(inner))
    return evaluateIndex(index.getDim());

  auto in = llvm::map_to_vector(inner->getOperands(), [&](Value value) {
    return &(overrides.contains(value) ? overrides : lines).at(value);
  });
  Span span;
  for (const Line *line : in)
    span = {span.row || line->span.row, span.side || line->span.side};
  Type type = inner->getResult(0).getType();
  if (isa<SideSumOp>(inner))
    return tabulate({.row = span.row}, [&](int64_t column, int64_t) {
      return addUp(sideSize, type,
                   [&](int64_t place) { return in[0]->at(column, place); });
    });
  if (isa<math::ExpOp>(inner)) {
    Real top = -INFINITY;
    for (const Scalar &entry : in[0]->entries)
      top = top.apply(mpfr_max, entry.value);
    return tabulate(span, [&](int64_t column, int64_t place) {
      return exponentiate(in[0]->at(column, place), top, type);
    });
  }
  const ScalarFunction &function = functions.at(inner);
  SmallVector<const Scalar *> arguments(in.size());
  return tabulate(span, [&](int64_t column, int64_t place) {
    for (auto [argument, line] : llvm::zip(arguments, in))
      argument = &line->at(column, place);
    return function(arguments);
  });
}

SmallVector<Line, 2> RowInterpreter::evaluateResults(Operation *inner) {
  if (inner->hasTrait<Reduction>())
    return reduce(inner, width, sideSize, lines, values);
  return {evaluate(inner, DenseMap<Value, Line>())};
}

Line RowInterpreter::readInput(unsigned input) {
  return tabulate(getSpan(input), [&](int64_t column, int64_t place) {
    moveTo(column, place);
    return operands[input]->get(locate(input));
  });
}

void RowInterpreter::evaluateBody() {
  for (BlockArgument argument : op.getBody()->getArguments()) {
    unsigned input = argument.getArgNumber();
    lines[argument] = readInput(input);
    if (Span span = getSpan(input); span.row && span.side) {
      values.argument = argument;
      values.factors[argument] = Line::uniform({1});
    }
  }
  for (Operation &inner : op.getBody()->without_terminator()) {
    if (isa<CheckIndexOp>(inner))
      continue;
    SmallVector<Line, 2> results = evaluateResults(&inner);
    if (Span span = results[0].span; op.contracts() && span.row && span.side) {
      Line factor = evaluate(&inner, values.factors);
      values.factors[inner.getResult(0)] = std::move(factor);
    }
    for (auto [value, line] : llvm::zip(inner.getResults(), results))
      lines[value] = std::move(line);
  }
}

/// Moves to each place along those of `dims` that are on the side.
void RowInterpreter::forEachDepth(const DimSet &dims,
                                  function_ref<void()> visit) {
  DimSet rest = dims & op.getSideDims();
  int dim = rest.find_first();
  if (dim < 0)
    return visit();
  rest.reset(dim);
  for (position[dim] = 0; position[dim] < sizes[dim]; ++position[dim])
    forEachDepth(rest, visit);
  position[dim] = 0;
}

/// The line of `value` at the present place along the sides.
Line &RowInterpreter::getKept(Value value) {
  if (value.getParentBlock() != op.getBody())
    return lines[value];
  DimSet dims = variation.getDims(value);
  int64_t place = 0;
  for (int64_t dim : op.getSide())
    if (dims.test(dim))
      place = place * sizes[dim] + position[dim];
  return kept[{value.getImpl(), place}];
}

/// A dot product, or the sum of one operand.
Line RowInterpreter::sumAlong(Operation *inner, int64_t dim) {
  SmallVector<const Line *> first, last;
  forEachDepth(DimSet(sizes.size()).set(dim), [&] {
    first.push_back(&getKept(inner->getOperands().front()));
    last.push_back(&getKept(inner->getOperands().back()));
  });
  Value result = inner->getResult(0);
  return tabulate({.row = variation.variesInRow(result)},
                  [&](int64_t column, int64_t) {
                    auto get = [&](int64_t d) { return last[d]->at(column); };
                    if (isa<SideSumOp>(inner))
                      return addUp(sizes[dim], result.getType(), get);
                    std::vector<Scalar> factors;
                    factors.reserve(first.size());
                    for (const Line *line : first)
                      factors.push_back(line->at(column));
                    return multiplyAndAdd(factors, get, result.getType());
                  });
}

LogicalResult RowInterpreter::evaluateGeneralBody() {
  for (BlockArgument argument : op.getBody()->getArguments())
    forEachDepth(variation.getDims(argument), [&] {
      getKept(argument) = readInput(argument.getArgNumber());
    });
  bool isValid = true;
  for (Operation &inner : op.getBody()->without_terminator()) {
    forEachDepth(variation.getDims(inner.getResults().back()), [&] {
      if (auto dot = dyn_cast<DotOp>(inner)) {
        getKept(dot) = sumAlong(dot, dot.getContractedDim());
        return;
      }
      if (auto sum = dyn_cast<SideSumOp>(inner)) {
        getKept(sum) = sumAlong(sum, static_cast<int64_t>(sum.getDim()));
        return;
      }
      for (Value operand : inner.getOperands()) {
        Line line = getKept(operand);
        lines[operand] = std::move(line);
      }
      isValid = isValid && succeeded(checkDivisors(&inner));
      for (auto [value, line] :
           llvm::zip(inner.getResults(), evaluateResults(&inner)))
        getKept(value) = line;
    });
  }
  return success(isValid);
}

LogicalResult RowInterpreter::checkIndices() {
  for (CheckIndexOp check : op.getOps<CheckIndexOp>()) {
    for (int64_t place = 0; place < sideSize; ++place) {
      auto get = [&](Value value) {
        return value ? lines.at(value).at(0, place).integer : 0;
      };
      if (get(check.getUnless()))
        continue;
      if (!check.getIndex())
        return emitError(check.getLoc(), check.getWhat());
      if (failed(checkIndex(check, check.getWhat(), get(check.getIndex()),
                            get(check.getLow()), get(check.getHigh()))))
        return failure();
    }
  }
  return success();
}

LogicalResult RowInterpreter::checkDivisors(Operation *inner) {
  if (isIntegerDivision(inner))
    for (const Scalar &divisor : lines.at(inner->getOperand(1)).entries)
      if (failed(checkDivisor(inner, divisor)))
        return failure();
  return success();
}

void RowInterpreter::write(unsigned operand, const Line &line, Array &result) {
  forEachEntry(getSpan(operand), [&](int64_t column, int64_t place) {
    moveTo(column, place);
    result.set(locate(operand), line.at(column, place));
  });
}

FailureOr<Arrays> RowInterpreter::run() {
  size_t inputs = op.getInputs().size();
  Arrays results;
  for (const Array *output : operands.drop_front(inputs))
    results.push_back(Array::zeros(output->element, output->shape));
  for (int64_t row = 0; row < rows; ++row) {
    setPosition(Kind::Row, row);
    if (form == Form::General) {
      if (failed(evaluateGeneralBody()))
        return failure();
      for (auto [number, value] : llvm::enumerate(op.getYielded()))
        forEachDepth(op.getSpan(inputs + number), [&] {
          write(inputs + number, getKept(value), results[number]);
        });
      continue;
    }
    evaluateBody();
    for (Operation &inner : *op.getBody())
      if (failed(checkDivisors(&inner)))
        return failure();
    if (failed(checkIndices()))
      return failure();
    for (auto [number, value] : llvm::enumerate(op.getYielded()))
      write(inputs + number, lines.at(value), results[number]);
  }
  return results;
}

FailureOr<Arrays> reference::evaluateRows(RowsOp op,
                                          ArrayRef<const Array *> operands,
                                          Captures outside) {
  RowInterpreter interpreter(op, operands);
  if (failed(interpreter.findSizes()) ||
      failed(interpreter.prepareBody(outside)))
    return failure();
  return interpreter.run();
}
