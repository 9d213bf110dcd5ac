// A row program as written: op by op, each on a whole row.

#include "Contract.h"
#include "Ops.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

namespace {

/// A value along one row. It has a single entry if it is the same throughout.
struct Line {
  std::vector<Scalar> entries;
  bool varies = false;

  const Scalar &operator[](int64_t column) const {
    return entries[varies ? column : 0];
  }
};

class RowInterpreter {
public:
  RowInterpreter(RowsOp op, ArrayRef<const Exact *> operands)
      : op(op), operands(operands), sizes(op.getDomainRank(), -1),
        position(sizes.size()) {}

  LogicalResult prepare(function_ref<Scalar(Value)> outside);
  std::vector<Exact> run();

private:
  void setPosition(int64_t flat, bool reduced);
  int64_t locate(unsigned operand) const;
  Line tabulate(bool varies, function_ref<Scalar(int64_t)> entry) const;
  Scalar maximum(const Line &line) const;
  Scalar sum(const Line &line, Type type) const;
  void evaluate(Operation *inner);
  void evaluateOnline(OnlineSumOp online);

  RowsOp op;
  ArrayRef<const Exact *> operands;
  SmallVector<int64_t> sizes, position;
  SmallVector<bool> isReduced;
  /// By operand and dimension of the domain.
  SmallVector<SmallVector<int64_t>> strides;
  int64_t rows = 1, width = 1;
  DenseMap<Operation *, ScalarFunction> functions;
  DenseMap<Value, Line> lines;
};

} // namespace

LogicalResult RowInterpreter::prepare(function_ref<Scalar(Value)> outside) {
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
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    isReduced.push_back(llvm::is_contained(op.getAxes(), int64_t(dim)));
    (isReduced.back() ? width : rows) *= size;
  }

  for (Operation &inner : *op.getBody()) {
    for (Value operand : inner.getOperands())
      if (operand.getParentBlock() != op.getBody())
        lines[operand] = {{outside(operand)}};
    if (isa<SoftmaxDialect>(inner.getDialect()))
      continue;
    functions[&inner] = getScalarFunction(&inner);
    if (!functions[&inner])
      return emitError(inner.getLoc())
             << "the reference cannot evaluate '" << inner.getName() << "'";
  }
  return success();
}

/// Sets the reduced coordinates, or all the others, from their flat index.
void RowInterpreter::setPosition(int64_t flat, bool reduced) {
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    if (isReduced[dim] != reduced)
      continue;
    position[dim] = flat % sizes[dim];
    flat /= sizes[dim];
  }
}

int64_t RowInterpreter::locate(unsigned operand) const {
  int64_t index = 0;
  for (auto [coordinate, stride] : llvm::zip(position, strides[operand]))
    index += coordinate * stride;
  return index;
}

Line RowInterpreter::tabulate(bool varies,
                              function_ref<Scalar(int64_t)> entry) const {
  Line line{{}, varies};
  line.entries.reserve(varies ? width : 1);
  for (int64_t column = 0; column < (varies ? width : 1); ++column)
    line.entries.push_back(entry(column));
  return line;
}

Scalar RowInterpreter::maximum(const Line &line) const {
  Scalar top{-INFINITY};
  for (int64_t column = 0; column < width; ++column)
    top = getMaximum(top, line[column]);
  return top;
}

/// Summing may cost half of a probability's constant error, on every term.
Scalar RowInterpreter::sum(const Line &line, Type type) const {
  Real total, magnitudes, inherited;
  for (int64_t column = 0; column < width; ++column) {
    total = total + line[column].value;
    magnitudes = magnitudes + line[column].value.abs();
    inherited = inherited + line[column].bound;
  }
  return makeFloat(total, inherited + magnitudes * (2e-6 * getScale(type)));
}

void RowInterpreter::evaluateOnline(OnlineSumOp online) {
  Type type = online.getSum().getType();
  const Line &scores = lines.at(online.getScore());
  Scalar max = maximum(scores);
  double lowest = type.isF64() ? std::numeric_limits<double>::lowest()
                               : std::numeric_limits<float>::lowest();
  Scalar pivot = getMaximum(max, {lowest});
  Line terms = tabulate(true, [&](int64_t column) {
    Scalar shifted = makeFloat(scores[column].value - pivot.value,
                               scores[column].bound + pivot.bound);
    Scalar term = exponentiate(shifted, 0, type);
    Value weight = online.getWeight();
    return weight ? multiply(term, lines.at(weight)[column], type) : term;
  });
  lines[online.getMax()] = {{max}};
  lines[online.getSum()] = {{sum(terms, type)}};
}

void RowInterpreter::evaluate(Operation *inner) {
  if (auto online = dyn_cast<OnlineSumOp>(inner))
    return evaluateOnline(online);
  auto in = llvm::map_to_vector(inner->getOperands(),
                                [&](Value value) { return &lines.at(value); });
  bool varies = llvm::any_of(in, [](const Line *line) { return line->varies; });
  Type type = inner->getResult(0).getType();
  Line result;
  if (isa<MaxOp>(inner)) {
    result = {{maximum(*in[0])}};
  } else if (isa<SumOp>(inner)) {
    result = {{sum(*in[0], type)}};
  } else if (auto size = dyn_cast<SizeOp>(inner)) {
    result = {{{.integer = sizes[size.getDim()]}}};
  } else if (auto index = dyn_cast<IndexOp>(inner)) {
    result = tabulate(isReduced[index.getDim()], [&](int64_t column) {
      if (isReduced[index.getDim()])
        setPosition(column, /*reduced=*/true);
      return Scalar{.integer = position[index.getDim()]};
    });
  } else if (isa<math::ExpOp>(inner) && varies) {
    Real top = -INFINITY;
    for (const Scalar &entry : in[0]->entries)
      top = top.apply(mpfr_max, entry.value);
    result = tabulate(true, [&](int64_t column) {
      return exponentiate((*in[0])[column], top, type);
    });
  } else {
    const ScalarFunction &function = functions.at(inner);
    SmallVector<const Scalar *> arguments(in.size());
    result = tabulate(varies, [&](int64_t column) {
      for (auto [argument, line] : llvm::zip(arguments, in))
        argument = &(*line)[column];
      return function(arguments);
    });
  }
  lines[inner->getResult(0)] = std::move(result);
}

std::vector<Exact> RowInterpreter::run() {
  size_t inputs = op.getInputs().size();
  std::vector<Exact> results;
  for (const Exact *output : operands.drop_front(inputs))
    results.push_back(makeZeros(output->element, output->shape));
  auto spansRow = [&](unsigned operand) {
    return llvm::any_of(op.getAxes(), [&](int64_t axis) {
      return op.getMap(operand).isFunctionOfDim(axis);
    });
  };

  for (int64_t row = 0; row < rows; ++row) {
    setPosition(row, /*reduced=*/false);
    for (BlockArgument argument : op.getBody()->getArguments()) {
      unsigned input = argument.getArgNumber();
      lines[argument] = tabulate(spansRow(input), [&](int64_t column) {
        if (width > 0)
          setPosition(column, /*reduced=*/true);
        return getElement(*operands[input], locate(input));
      });
    }
    for (Operation &inner : op.getBody()->without_terminator())
      evaluate(&inner);
    for (auto [number, value] : llvm::enumerate(op.getYielded())) {
      int64_t count = spansRow(inputs + number) ? width : 1;
      for (int64_t column = 0; column < count; ++column) {
        if (width > 0)
          setPosition(column, /*reduced=*/true);
        setElement(results[number], locate(inputs + number),
                   lines.at(value)[column]);
      }
    }
  }
  return results;
}

FailureOr<std::vector<Exact>>
reference::evaluateRows(RowsOp op, ArrayRef<const Exact *> operands,
                        function_ref<Scalar(Value)> outside) {
  RowInterpreter interpreter(op, operands);
  if (failed(interpreter.prepare(outside)))
    return failure();
  return interpreter.run();
}
