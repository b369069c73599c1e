#include "JaggedDialect/Transforms/Utils/Functions.h"

#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Dialect/Runtime/Runtime.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

FailureOr<func::FuncOp> jagged::findFunction(SymbolTable &symbols,
                                             StringRef name) {
  if (name.empty())
    return emitError(symbols.getOp()->getLoc(),
                     "expected the option func=NAME");
  if (auto function = symbols.lookup<func::FuncOp>(name))
    return function;
  return emitError(symbols.getOp()->getLoc(), "there is no function @") << name;
}

FailureOr<func::FuncOp> jagged::addFunctionAfter(func::FuncOp origin,
                                                 StringRef name,
                                                 FunctionType type,
                                                 SymbolTable &symbols) {
  if (Operation *existing = symbols.lookup(name))
    return emitError(existing->getLoc(), "the name @")
           << name << " is in use; choose another with name=NAME";
  auto function = func::FuncOp::create(origin.getLoc(), name, type);
  function.setVisibility(origin.getVisibility());
  symbols.insert(function, std::next(origin->getIterator()));
  return function;
}

bool jagged::holdsJaggedOps(func::FuncOp function) {
  return anyNested(function, [](Operation *op) {
    return isa_and_nonnull<JaggedDialect>(op->getDialect());
  });
}

bool jagged::isEntry(func::FuncOp function) {
  return !function.isExternal() &&
         function->hasAttr(rt::RuntimeDialect::EntryAttrHelper::getNameStr());
}

SmallVector<func::FuncOp> jagged::getEntries(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), isEntry);
}

SmallVector<Operation *> jagged::getEntriesOrRoot(Operation *root) {
  SmallVector<Operation *> entries;
  root->walk<WalkOrder::PreOrder>([&](func::FuncOp function) {
    if (isEntry(function))
      entries.push_back(function);
    return WalkResult::skip();
  });
  return entries.empty() ? SmallVector{root} : entries;
}

bool jagged::isStraightLine(func::FuncOp function) {
  return function.getBody().hasOneBlock() &&
         isa<func::ReturnOp>(function.front().back());
}

static void inlineNestedCalls(Operation *root, const SymbolTable &symbols,
                              DenseSet<Operation *> &callers) {
  root->walk([&](func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !jagged::isStraightLine(callee) ||
        !callers.insert(callee).second)
      return;
    OwningOpRef<func::FuncOp> copy = callee.clone();
    inlineNestedCalls(*copy, symbols, callers);
    callers.erase(callee);

    Operation *terminator = copy->front().getTerminator();
    IRRewriter rewriter(call);
    rewriter.inlineBlockBefore(&copy->front(), call, call.getOperands());
    rewriter.replaceOp(call, terminator->getOperands());
    rewriter.eraseOp(terminator);
  });
}

void jagged::inlineCalls(Operation *root, const SymbolTable &symbols) {
  DenseSet<Operation *> callers = {root};
  inlineNestedCalls(root, symbols, callers);
}
