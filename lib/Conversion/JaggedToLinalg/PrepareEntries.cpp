#include "Entries.h"

#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Dialect/Runtime/Runtime.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Limits.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_PREPAREENTRIESPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

static bool hasTensors(TypeRange types) {
  return llvm::any_of(types, llvm::IsaPred<TensorType, PartitionType>);
}

bool jagged::touchesTensors(Operation *op) {
  return hasTensors(op->getOperandTypes()) || hasTensors(op->getResultTypes());
}

static bool usesTensors(func::FuncOp function) {
  return hasTensors(function.getArgumentTypes()) ||
         anyNested(function, touchesTensors);
}

/// The functions that `root` calls, directly or not.
static void collectCallees(Operation *root, const SymbolTable &symbols,
                           SetVector<func::FuncOp> &callees) {
  for (SmallVector<Operation *> callers = {root}; !callers.empty();)
    callers.pop_back_val()->walk([&](func::CallOp call) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (callee && callees.insert(callee))
        callers.push_back(callee);
    });
}

static SmallVector<func::FuncOp>
pickDefaultEntries(ModuleOp module, const SymbolTable &symbols) {
  SmallVector<func::FuncOp> jagged, dense;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic() || function.isExternal())
      continue;
    SetVector<func::FuncOp> reached;
    reached.insert(function);
    collectCallees(function, symbols, reached);
    if (llvm::any_of(reached, holdsJaggedOps))
      jagged.push_back(function);
    else if (usesTensors(function))
      dense.push_back(function);
  }
  return jagged.empty() ? dense : jagged;
}

static FailureOr<SmallVector<func::FuncOp>>
pickEntries(ModuleOp module, SymbolTable &symbols, StringRef name) {
  if (name.empty())
    return pickDefaultEntries(module, symbols);
  FailureOr<func::FuncOp> function = findFunction(symbols, name);
  if (failed(function))
    return failure();
  return SmallVector<func::FuncOp>{*function};
}

LogicalResult jagged::prepareEntries(ModuleOp module, StringRef name) {
  SymbolTable symbols(module);
  FailureOr<SmallVector<func::FuncOp>> entries =
      pickEntries(module, symbols, name);
  if (failed(entries) || failed(verifyLimits(*entries, symbols)))
    return failure();
  auto isPicked = [&](func::FuncOp function) {
    return llvm::is_contained(*entries, function);
  };
  for (func::FuncOp entry : *entries)
    if (!isStraightLine(entry))
      return entry.emitOpError("cannot be compiled: expected a single block");

  SetVector<func::FuncOp> inlined;
  for (auto function : module.getOps<func::FuncOp>()) {
    SetVector<func::FuncOp> callees;
    collectCallees(function, symbols, callees);
    if (!isPicked(function) && llvm::none_of(callees, isPicked))
      continue;
    inlineCalls(function, symbols);
    inlined.insert_range(callees);
    if (isPicked(function))
      function->setAttr(rt::RuntimeDialect::EntryAttrHelper::getNameStr(),
                        TypeAttr::get(function.getFunctionType()));
  }

  SmallVector<func::FuncOp> candidates = inlined.takeVector();
  auto eraseIfUnused = [&](func::FuncOp callee) {
    if (callee.isPublic() || isPicked(callee) ||
        !callee.symbolKnownUseEmpty(module))
      return false;
    symbols.erase(callee);
    return true;
  };
  for (size_t before = 0; before != candidates.size();) {
    before = candidates.size();
    llvm::erase_if(candidates, eraseIfUnused);
  }
  return success();
}

namespace {
struct PrepareEntriesPass
    : jagged::impl::PrepareEntriesPassBase<PrepareEntriesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(prepareEntries(getOperation(), entry)))
      signalPassFailure();
  }
};
} // namespace
