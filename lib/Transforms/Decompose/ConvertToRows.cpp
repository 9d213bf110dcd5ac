// --softmax-internal-convert-to-rows: each named op as its textbook formula.

#include "../Fuse/Structured.h"
#include "../Fuse/Views.h"
#include "Formula.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Dialect/NamedOps.h"
#include "softmax/Support/Remark.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_CONVERTTOROWSPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static Results decomposeNamed(Operation *op) {
  Results results;
  visitNamedOp(op, [&](auto named) { results = decompose(named); });
  return results;
}

static std::optional<Structured> analyzeElementwise(Operation *op) {
  std::optional<Structured> found = Structured::analyze(op);
  return found && found->kind == Structured::Kind::Upstream && !found->reduces()
             ? found
             : std::nullopt;
}

/// Replaces an elementwise op by a row program with no axes.
static void replaceByRows(const Structured &structured) {
  Operation *op = structured.op;
  RowsOp rows = convertToRows(structured);
  if (!rows)
    return;
  Results replacements(op->getNumResults());
  for (auto [result, replacement] :
       llvm::zip(structured.results, rows.getResults()))
    replacements[result.tensor.getResultNumber()] = replacement;
  replaceAndErase(op, replacements);
}

static SmallVector<Value> getReadTensors(Operation *op) {
  if (auto rows = dyn_cast<RowsOp>(op))
    return rows.getInputs();
  if (std::optional<Structured> found = Structured::analyze(op))
    return llvm::map_to_vector(found->reads, [](const Structured::Read &read) {
      return read.getTensor();
    });
  return op->getOperands();
}

/// The ops that elementwise ops and reshapes connect with a named op, a row
/// program or an exponential.
static SetVector<Operation *> findFamily(Operation *root) {
  SetVector<Operation *> family;
  root->walk([&](Operation *op) {
    std::optional<Structured> found = analyzeElementwise(op);
    if (op->hasTrait<Named>() || isa<RowsOp>(op) ||
        (found && found->takesExponential()))
      family.insert(op);
  });
  auto add = [&](Operation *op) {
    if (op && !family.contains(op) &&
        (analyzeElementwise(op) || isUnitView(op) ||
         isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)))
      family.insert(op);
  };
  for (size_t next = 0; next < family.size(); ++next) {
    for (Value tensor : getReadTensors(family[next]))
      add(tensor.getDefiningOp());
    llvm::for_each(family[next]->getUsers(), add);
  }
  return family;
}

namespace {
struct ConvertToRows : softmax::impl::ConvertToRowsPassBase<ConvertToRows> {
  using Base::Base;

  void convert(Operation *op) {
    if (op->hasTrait<Named>()) {
      explain("Decompose", op->getLoc(),
              "decomposed " + op->getName().getStringRef() +
                  " into a row program",
              remarks);
      replaceAndErase(op, decomposeNamed(op));
    } else if (std::optional<Structured> found = analyzeElementwise(op)) {
      replaceByRows(*found);
    }
  }

  void runOnOperation() override {
    auto family =
        namedOnly ? SetVector<Operation *>() : findFamily(getOperation());
    // In program order. Each step erases only its op and earlier ones.
    SmallVector<Operation *> members;
    getOperation()->walk([&](Operation *op) {
      if (op->hasTrait<Named>() || family.contains(op))
        members.push_back(op);
    });
    for (Operation *op : members)
      convert(op);
  }
};
} // namespace
