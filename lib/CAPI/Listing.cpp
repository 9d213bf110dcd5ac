#include "Listing.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Marks.h"
#include "softmax/Transforms/Outline.h"

using namespace mlir;
using namespace mlir::softmax;
namespace json = llvm::json;

json::Array softmax::listNames(Location loc) {
  json::Array names;
  loc->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part))
      names.push_back(name.getName().str());
    return WalkResult::advance();
  });
  return names;
}

json::Array softmax::listLines(Location loc) {
  json::Array lines;
  loc->walk([&](Location part) {
    if (auto range = dyn_cast<FileLineColRange>(part))
      lines.push_back(json::Array{json::fixUTF8(range.getFilename()),
                                  range.getStartLine()});
    return WalkResult::advance();
  });
  return lines;
}

/// Null stands for a dynamic size.
static json::Array listSizes(ArrayRef<int64_t> shape) {
  json::Array sizes;
  for (int64_t size : shape)
    sizes.push_back(ShapedType::isStatic(size) ? json::Value(size) : nullptr);
  return sizes;
}

/// A size of the domain: a number, or those of an argument and its dimension.
static json::Value describeSize(RowsOp op, AffineExpr result) {
  auto dim = dyn_cast<AffineDimExpr>(result);
  int64_t size = dim ? op.getStaticDomain()[dim.getPosition()] : 1;
  for (OpOperand &use : op->getOpOperands()) {
    auto argument = dyn_cast<BlockArgument>(use.get());
    std::optional<unsigned> own =
        op.getMap(use.getOperandNumber()).getResultPosition(result);
    if (ShapedType::isDynamic(size) && argument && own)
      return json::Array{argument.getArgNumber(), *own};
  }
  return size;
}

static json::Array listOps(Block &block, SymbolTable &symbols);

/// For each dimension of an operand, the domain's that it runs along, or null.
static json::Value listDims(AffineMap map) {
  json::Array dims;
  for (AffineExpr result : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    dims.push_back(dim ? json::Value(dim.getPosition()) : nullptr);
  }
  return dims;
}

/// Whether the host could compute `op` element by element, from the arguments.
static bool isPointwise(RowsOp op) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  return op.getAxes().empty() && captured.empty() &&
         llvm::equal(op.getInputs(), op->getBlock()->getArguments());
}

/// Equal programs have equal texts, and so are compiled once.
static std::string printAlone(func::FuncOp callee) {
  OwningOpRef<func::FuncOp> alone = callee.clone();
  alone->setName("region");
  alone->setPublic();
  (*alone)->removeDiscardableAttr(kOutlined);
  std::string text;
  llvm::raw_string_ostream(text) << *alone << "\n";
  return text;
}

static json::Value printType(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

static json::Object describeCallee(func::FuncOp callee, SymbolTable &symbols) {
  RowsOp op = *callee.getOps<RowsOp>().begin();
  auto describe = [&](AffineMap map) {
    return json::Array(
        llvm::map_range(map.getResults(), [&](AffineExpr result) {
          return describeSize(op, result);
        }));
  };
  json::Array results;
  for (unsigned operand = op.getInputs().size(); operand < op.getNumOperands();
       ++operand)
    results.push_back(describe(op.getMap(operand)));
  json::Array sources;
  for (Value operand : op->getOperands()) {
    auto argument = dyn_cast<BlockArgument>(operand);
    sources.push_back(argument ? json::Value(argument.getArgNumber())
                               : nullptr);
  }
  return json::Object{
      {"text", printAlone(callee)},
      {"sources", std::move(sources)},
      {"arguments",
       json::Array(llvm::map_range(callee.getArgumentTypes(), printType))},
      {"results", std::move(results)},
      {"domain", describe(AffineMap::getMultiDimIdentityMap(op.getDomainRank(),
                                                            op.getContext()))},
      {"axes", json::Array(op.getAxes())},
      {"side", json::Array(op.getSide())},
      {"maps", json::Array(llvm::map_range(
                   op.getMaps().getAsValueRange<AffineMapAttr>(), listDims))},
      {"body",
       isPointwise(op) ? listOps(*op.getBody(), symbols) : json::Array()}};
}

/// What else an op that the passes may have made says.
static void describeDetails(Operation &op, SymbolTable &symbols,
                            json::Object &entry) {
  APFloat real(0.0);
  APInt integer;
  if (matchPattern(&op, m_ConstantFloat(&real)))
    entry["bits"] = llvm::bit_cast<int64_t>(real.convertToDouble());
  else if (matchPattern(&op, m_ConstantInt(&integer)))
    entry["value"] = integer.getSExtValue();
  else if (auto call = dyn_cast<func::CallOp>(op))
    entry["callee"] =
        describeCallee(symbols.lookup<func::FuncOp>(call.getCallee()), symbols);
  else if (auto test = dyn_cast<arith::CmpFOp>(op))
    entry["predicate"] = stringifyCmpFPredicate(test.getPredicate());
  else if (auto foreign = dyn_cast<ForeignOp>(op))
    entry["role"] = stringifyForeignRole(foreign.getRole());
  else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    entry["groups"] =
        json::Array(llvm::map_range(collapse.getReassociationIndices(),
                                    [](const ReassociationIndices &group) {
                                      return json::Value(json::Array(group));
                                    }));
  for (StringRef name : {kNode, kCopyOf, kPhase})
    if (auto number = op.getAttrOfType<IntegerAttr>(name))
      entry[name.rsplit('.').second] = number.getInt();
}

static json::Array listOps(Block &block, SymbolTable &symbols) {
  json::Array listed;
  DenseMap<Value, int64_t> numbers;
  for (Value argument : block.getArguments())
    numbers.try_emplace(argument, numbers.size());
  for (Operation &op : block) {
    json::Array operands, results;
    for (Value operand : op.getOperands())
      operands.push_back(numbers.at(operand));
    for (Value result : op.getResults()) {
      numbers.try_emplace(result, numbers.size());
      auto type = dyn_cast<RankedTensorType>(result.getType());
      results.push_back(json::Object{
          {"element", printType(getElementTypeOrSelf(result))},
          {"shape", listSizes(type ? type.getShape() : ArrayRef<int64_t>())}});
    }
    json::Object entry{{"op", op.getName().getStringRef().str()},
                       {"operands", std::move(operands)},
                       {"results", std::move(results)},
                       {"names", listNames(op.getLoc())}};
    describeDetails(op, symbols, entry);
    listed.push_back(std::move(entry));
  }
  return listed;
}

json::Value softmax::listHostOps(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto host : module.getOps<func::FuncOp>())
    if (!host->hasAttr(kOutlined) && !host.isExternal())
      return listOps(host.front(), symbols);
  return json::Array();
}

static bool isSummary(RowsOp op) {
  return !op.contracts() && !op.getAxes().empty() &&
         llvm::all_of(op.getResultTypes(), [](Type type) {
           return getElementTypeOrSelf(type).isInteger();
         });
}

json::Value softmax::takeSummaries(ModuleOp module) {
  SymbolTable symbols(module);
  func::FuncOp host = *module.getOps<func::FuncOp>().begin();
  json::Array calls;
  for (RowsOp op : llvm::filter_to_vector(host.getOps<RowsOp>(), isSummary)) {
    func::CallOp call = outline(op, symbols, host, "summary");
    if (!llvm::all_of(call.getOperands(), llvm::IsaPred<BlockArgument>))
      continue;
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    json::Array operands, elements;
    for (Value operand : call.getOperands())
      operands.push_back(cast<BlockArgument>(operand).getArgNumber());
    for (Value result : call.getResults()) {
      elements.push_back(printType(getElementTypeOrSelf(result)));
      (void)host.insertArgument(host.getNumArguments(), result.getType(), {},
                                result.getLoc());
      result.replaceAllUsesWith(host.getArguments().back());
    }
    calls.push_back(json::Object{{"callee", describeCallee(callee, symbols)},
                                 {"operands", std::move(operands)},
                                 {"elements", std::move(elements)}});
    call.erase();
    symbols.erase(callee);
  }
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return json::Object{{"calls", std::move(calls)}, {"rest", text}};
}

json::Value softmax::takeCallees(ModuleOp module) {
  json::Object programs;
  for (auto callee : module.getOps<func::FuncOp>()) {
    if (!callee->removeDiscardableAttr(kOutlined))
      continue;
    programs[callee.getName().str()] = printAlone(callee);
    callee.eraseBody();
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().enableDebugInfo());
  return json::Object{{"module", text}, {"programs", std::move(programs)}};
}
