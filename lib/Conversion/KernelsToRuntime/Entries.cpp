#include "JaggedDialect/Conversion/Entries.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

SmallVector<Operation *> jagged::getInlineKernels(func::FuncOp entry) {
  SmallVector<Operation *> kernels;
  entry.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<scf::ForallOp, gpu::LaunchOp>(op))
      return WalkResult::advance();
    kernels.push_back(op);
    return WalkResult::skip();
  });
  return kernels;
}

FailureOr<SetVector<func::FuncOp>> jagged::getCpuKernels(func::FuncOp entry) {
  SetVector<func::FuncOp> kernels;
  WalkResult result = entry.walk([&](rt::ParallelForOp op) -> WalkResult {
    auto kernel = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        op, op.getCalleeAttr());
    SmallVector<Type> types(2, op.getCount().getType());
    llvm::append_range(types, op.getCaptures().getTypes());
    auto type = FunctionType::get(op.getContext(), types, {});
    if (!kernel || kernel.getFunctionType() != type)
      return op.emitOpError("expected ")
             << op.getCalleeAttr() << " to be a function of type " << type;
    kernels.insert(kernel);
    return success();
  });
  if (result.wasInterrupted())
    return failure();
  return kernels;
}

Operation *jagged::getDeviceCode(func::FuncOp entry) {
  auto symbol = entry->getAttrOfType<FlatSymbolRefAttr>(deviceCodeAttrName);
  return symbol ? SymbolTable::lookupNearestSymbolFrom(entry, symbol) : nullptr;
}

std::string jagged::getLocatedMessage(rt::FailOp op) {
  auto position = op.getLoc()->findInstanceOf<FileLineColRange>();
  if (!position)
    return op.getMessage().str();
  // The runtime would take a `{}` in the path for a value.
  SmallVector<StringRef> parts;
  position.getFilename().getValue().split(parts, "{}");
  return llvm::formatv("{0}:{1}:{2}: {3}", llvm::join(parts, "{ }"),
                       position.getStartLine(), position.getStartColumn(),
                       op.getMessage());
}
