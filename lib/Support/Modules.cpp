#include "softmax/Support/Modules.h"

#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

SmallVector<ModuleOp> softmax::listModules(Operation *root) {
  SmallVector<ModuleOp> modules;
  for (Region &region : root->getRegions())
    for (ModuleOp inner : region.getOps<ModuleOp>())
      modules.append(listModules(inner));
  if (auto own = dyn_cast<ModuleOp>(root))
    modules.push_back(own);
  return modules;
}

LogicalResult softmax::flattenModules(ModuleOp module) {
  for (ModuleOp inner : listModules(module)) {
    if (inner == module)
      break;
    Operation *outer = inner->getParentOp();
    SymbolTable ours(inner), theirs(outer);
    for (Operation &op : *inner.getBody()) {
      auto name =
          op.getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
      Operation *other = name ? theirs.lookup(name) : nullptr;
      if (!other || other == inner)
        continue;
      std::string longer = name.str();
      while (theirs.lookup(longer) || ours.lookup(longer))
        longer.insert(0, inner.getName().value_or("inner").str() + ".");
      if (failed(ours.rename(&op, longer)))
        return emitError(op.getLoc()) << "another module has this name too";
    }
    for (NamedAttribute attribute : inner->getDiscardableAttrs())
      outer->setDiscardableAttr(attribute.getName(), attribute.getValue());
    inner->getBlock()->getOperations().splice(inner->getIterator(),
                                              inner.getBody()->getOperations());
    inner.erase();
  }
  return success();
}

void softmax::keepOutlined(ModuleOp module, StringRef name) {
  Operation *named = name.empty() ? nullptr : module.lookupSymbol(name);
  if (!name.empty() && !(named && named->hasAttr(kOutlined)))
    return;
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    if (op.hasAttr(kOutlined))
      SymbolTable::setSymbolVisibility(&op, SymbolTable::Visibility::Public);
    else if (op.getNumResults() == 0)
      op.erase();
  }
}
