#include "Duplicates.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/Support/FormatVariadic.h"
#include <deque>

using namespace mlir;
using namespace mlir::softmax;

static DictionaryAttr getAllButName(Operation *function) {
  NamedAttrList attrs(function->getAttrDictionary());
  attrs.erase(SymbolTable::getSymbolAttrName());
  return attrs.getDictionary(function->getContext());
}

static size_t hashBody(FunctionOpInterface function) {
  llvm::hash_code hash = 0;
  function.getFunctionBody().walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

namespace {

/// Each kernel has variables of its own in shared memory. While this lives, it
/// names them by their order and their type, so that kernels can be compared.
class AnonymousVariables {
public:
  AnonymousVariables(FunctionOpInterface kernel,
                     SymbolTableCollection &symbols) {
    kernel.walk([&](LLVM::AddressOfOp address) {
      LLVM::GlobalOp global = address.getGlobal(symbols);
      if (!global || global.getAddrSpace() !=
                         static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared))
        return;
      uses.emplace_back(address, global);
      globals.insert(global);
      address.setGlobalName(
          llvm::formatv("{0}:{1}",
                        llvm::find(globals, global) - globals.begin(),
                        global.getType())
              .str());
    });
  }
  AnonymousVariables(const AnonymousVariables &) = delete;
  ~AnonymousVariables() {
    for (auto [address, global] : uses)
      address.setGlobalName(global.getSymName());
  }

  SetVector<LLVM::GlobalOp> globals;

private:
  SmallVector<std::pair<LLVM::AddressOfOp, LLVM::GlobalOp>> uses;
};

} // namespace

/// How an op at the top of `module` names `function`.
static SymbolRefAttr getReference(ModuleOp module, Operation *function) {
  auto own = SymbolRefAttr::get(function);
  Operation *parent = function->getParentOp();
  if (parent == module)
    return own;
  return SymbolRefAttr::get(SymbolTable::getSymbolName(parent), own);
}

void softmax::mergeDuplicates(ModuleOp module,
                              ArrayRef<FunctionOpInterface> functions) {
  DenseMap<std::pair<Attribute, size_t>, SmallVector<FunctionOpInterface, 1>>
      seen;
  DenseMap<Attribute, Attribute> replacements;
  SymbolTableCollection symbols;
  std::deque<AnonymousVariables> variables;
  SmallVector<Operation *> dead;
  SetVector<LLVM::GlobalOp> unused;
  DenseSet<LLVM::GlobalOp> used;
  for (FunctionOpInterface function : functions) {
    const auto &own = variables.emplace_back(function, symbols).globals;
    auto &alike = seen[{getAllButName(function), hashBody(function)}];
    auto *twin = llvm::find_if(alike, [&](FunctionOpInterface other) {
      return OperationEquivalence::isRegionEquivalentTo(
          &function.getFunctionBody(), &other.getFunctionBody(),
          OperationEquivalence::IgnoreLocations);
    });
    if (twin == alike.end()) {
      alike.push_back(function);
      used.insert_range(own);
      continue;
    }
    replacements[getReference(module, function)] = getReference(module, *twin);
    dead.push_back(function);
    unused.insert_range(own);
  }
  variables.clear();
  if (dead.empty())
    return;
  llvm::copy_if(unused, std::back_inserter(dead),
                [&](LLVM::GlobalOp global) { return !used.contains(global); });
  for (Operation *op : dead)
    op->erase();
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](SymbolRefAttr name) {
    Attribute twin = replacements.lookup(name);
    return std::pair(twin ? twin : name, WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(module);
}
