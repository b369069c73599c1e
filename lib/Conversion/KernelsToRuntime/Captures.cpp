#include "Captures.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

static bool isRecomputedInKernel(Operation *op) {
  if (op->getNumRegions() != 0 || !isMemoryEffectFree(op))
    return false;
  return op->hasTrait<OpTrait::ConstantLike>() ||
         llvm::any_of(op->getResultTypes(),
                      llvm::IsaPred<MemRefType, VectorType>);
}

static void recompute(OpBuilder &b, Value value, IRMapping &clones) {
  Operation *op = value.getDefiningOp();
  if (!op || clones.contains(value) || !isRecomputedInKernel(op))
    return;
  for (Value operand : op->getOperands())
    recompute(b, operand, clones);
  b.clone(*op, clones);
}

/// Captures `buffer` as its base and the dynamic parts of its layout.
static void splitBuffer(Operation *kernel, TypedValue<MemRefType> buffer) {
  Region &body = kernel->getRegion(0);
  ImplicitLocOpBuilder b(kernel->getLoc(), kernel);
  auto layout = memref::ExtractStridedMetadataOp::create(b, buffer);
  b.setInsertionPointToStart(&body.front());
  auto rebuilt = memref::ReinterpretCastOp::create(
      b, buffer.getType(), layout.getBaseBuffer(),
      layout.getConstifiedMixedOffset(), layout.getConstifiedMixedSizes(),
      layout.getConstifiedMixedStrides());
  for (OpOperand &use : llvm::make_early_inc_range(buffer.getUses())) {
    if (!body.isAncestor(use.getOwner()->getParentRegion()))
      continue;
    bool needsLayout = !isa<memref::ReinterpretCastOp>(use.getOwner());
    use.set(needsLayout ? rebuilt.getResult() : layout.getBaseBuffer());
  }
  if (rebuilt->use_empty())
    rebuilt.erase();
}

void jagged::simplifyCaptures(Operation *kernel) {
  Region &body = kernel->getRegion(0);
  SetVector<Value> captures;
  getUsedValuesDefinedAbove(body, captures);
  auto b = OpBuilder::atBlockBegin(&body.front());
  IRMapping clones;
  for (Value value : captures) {
    recompute(b, value, clones);
    if (Value clone = clones.lookupOrNull(value))
      replaceAllUsesInRegionWith(value, clone, body);
  }

  captures.clear();
  getUsedValuesDefinedAbove(body, captures);
  for (Value value : captures)
    if (auto buffer = dyn_cast<TypedValue<MemRefType>>(value))
      splitBuffer(kernel, buffer);
}

LogicalResult jagged::hoistAllocations(FunctionOpInterface kernel) {
  SmallVector<memref::AllocaOp> allocas;
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (!isa<memref::AllocOp, memref::AllocaOp>(op))
      return success();
    auto alloca = dyn_cast<memref::AllocaOp>(op);
    if (!alloca || alloca->getNumOperands() != 0)
      return op->emitError("a kernel can allocate only a static size on the "
                           "stack, but got '")
             << op->getName() << "' of " << op->getResult(0).getType();
    allocas.push_back(alloca);
    return success();
  });
  Block &start = kernel.front();
  for (memref::AllocaOp alloca : llvm::reverse(allocas)) {
    alloca->moveBefore(&start, start.begin());
    if (!alloca.getAlignment())
      alloca.setAlignment(kernelBufferAlignment);
  }
  return failure(result.wasInterrupted());
}

static bool isOnlyRead(Value buffer, Operation *kernel) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if (!kernel->isAncestor(user))
      return true;
    if (isa<ViewLikeOpInterface>(user) && user->getNumResults() == 1)
      return isOnlyRead(user->getResult(0), kernel);
    // An op without effects, such as a select, may pass the buffer on.
    return isa<memref::DimOp>(user) ||
           hasSingleEffect<MemoryEffects::Read>(user);
  });
}

SetVector<Value> jagged::getWrittenBuffers(Operation *kernel) {
  SetVector<Value> captures, written;
  getUsedValuesDefinedAbove(kernel->getRegion(0), captures);
  for (Value value : captures) {
    if (!isa<MemRefType>(value.getType()) || isOnlyRead(value, kernel))
      continue;
    while (auto view = value.getDefiningOp<ViewLikeOpInterface>())
      value = view.getViewSource();
    written.insert(value);
  }
  return written;
}

void jagged::annotateBuffers(FunctionOpInterface kernel, bool synchronizes) {
  auto unit = UnitAttr::get(kernel.getContext());
  for (BlockArgument parameter :
       kernel.getArguments().take_front(kernel.getNumArguments())) {
    if (!isa<MemRefType>(parameter.getType()))
      continue;
    unsigned position = parameter.getArgNumber();
    bool readOnly = isOnlyRead(parameter, kernel);
    if (readOnly || !synchronizes)
      kernel.setArgAttr(position, LLVM::LLVMDialect::getNoAliasAttrName(),
                        unit);
    if (readOnly)
      kernel.setArgAttr(position, LLVM::LLVMDialect::getReadonlyAttrName(),
                        unit);
  }
}
