// Inlines the functions that JAX makes.

#include "Lowering.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class HelperInliner {
public:
  explicit HelperInliner(ModuleOp module)
      : symbols(module), interface(module.getContext()) {}

  /// Callees first, so that each body is copied once for each call.
  void flatten(func::FuncOp func);
  void openComposite(Operation *op, bool opensAny);

  SetVector<func::FuncOp> inlined;

private:
  SymbolTable symbols;
  InlinerInterface interface;
  DenseSet<func::FuncOp> begun, finished;
};

} // namespace

void HelperInliner::flatten(func::FuncOp func) {
  constexpr size_t kMaxDepth = 512;
  if (begun.size() - finished.size() == kMaxDepth || !begun.insert(func).second)
    return;
  SmallVector<func::CallOp> calls;
  func.walk([&](func::CallOp call) { calls.push_back(call); });
  for (func::CallOp call : calls) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || callee->hasAttr(kOutlined) || !callee.isPrivate() ||
        !callee.getBody().hasOneBlock())
      continue;
    flatten(callee);
    if (!finished.contains(callee) ||
        failed(inlineCall(interface, InlinerConfig().getCloneCallback(), call,
                          callee, &callee.getBody())))
      continue;
    call.erase();
    inlined.insert(callee);
  }
  finished.insert(func);
}

void HelperInliner::openComposite(Operation *op, bool opensAny) {
  if (op->getName().getStringRef() != "stablehlo.composite")
    return;
  auto own =
      dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  auto name = (own ? own : op->getAttrDictionary())
                  .getAs<FlatSymbolRefAttr>("decomposition");
  auto callee = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  OpBuilder b(op);
  if (!callee ||
      callee.getFunctionType() !=
          b.getFunctionType(op->getOperandTypes(), op->getResultTypes()))
    return;
  auto find = [](Operation *inner) {
    StringRef name = inner->getName().stripDialect();
    return name.starts_with("exponential") || name == "logistic" ||
                   name == "call"
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (!opensAny && !callee.walk(find).wasInterrupted())
    return;
  op->replaceAllUsesWith(
      func::CallOp::create(b, op->getLoc(), callee, op->getOperands()));
  op->erase();
}

void softmax::inlineHelpers(ModuleOp module, bool opensComposites) {
  HelperInliner inliner(module);
  for (auto func : module.getOps<func::FuncOp>())
    func.walk(
        [&](Operation *op) { inliner.openComposite(op, opensComposites); });
  for (auto func : module.getOps<func::FuncOp>())
    inliner.flatten(func);
  auto uses = SymbolTable::getSymbolUses(&module.getBodyRegion());
  if (!uses)
    return;
  DenseSet<StringAttr> used;
  for (const SymbolTable::SymbolUse &use : *uses)
    used.insert(use.getSymbolRef().getRootReference());
  for (func::FuncOp func : inliner.inlined)
    if (!used.contains(func.getSymNameAttr()))
      func.erase();
}
