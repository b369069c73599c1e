#include "Captures.h"
#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_OUTLINECPUKERNELSPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// Returns a detached function of a range of tasks, and of `captures`.
static func::FuncOp createTaskLoop(scf::ForallOp forall, StringRef name,
                                   ValueRange captures) {
  ImplicitLocOpBuilder b(forall.getLoc(), forall.getContext());
  SmallVector<Type> types(2, b.getIndexType());
  llvm::append_range(types, captures.getTypes());
  auto function = func::FuncOp::create(b, name, b.getFunctionType(types, {}));
  function.setPrivate();
  Block *body = function.addEntryBlock();
  b.setInsertionPointToStart(body);
  auto loop = scf::ForOp::create(b, body->getArgument(0), body->getArgument(1),
                                 arith::ConstantIndexOp::create(b, 1));
  func::ReturnOp::create(b);

  IRMapping mapping;
  mapping.map(captures, body->getArguments().drop_front(2));
  mapping.map(forall.getInductionVar(0), loop.getInductionVar());
  b.setInsertionPointToStart(loop.getBody());
  for (Operation &op : forall.getBody()->without_terminator())
    b.clone(op, mapping);
  return function;
}

/// None if there is nothing to write. Memory bounds no other size of an empty
/// tensor, so the tasks over one could take years.
static Value countTasks(ImplicitLocOpBuilder &b, scf::ForallOp forall) {
  Value count = forall.getUpperBound(b).front();
  SetVector<Value> written = getWrittenBuffers(forall);
  auto hasElements = [](Value buffer) {
    auto type = dyn_cast<MemRefType>(buffer.getType());
    return !type || (type.hasStaticShape() && type.getNumElements() > 0);
  };
  if (written.empty() || llvm::any_of(written, hasElements))
    return count;
  Value zero = arith::ConstantIndexOp::create(b, 0), anyElements = zero;
  for (Value buffer : written) {
    Value elements = arith::ConstantIndexOp::create(b, 1);
    for (OpFoldResult size : memref::getMixedSizes(b, b.getLoc(), buffer))
      elements = b.createOrFold<arith::MulIOp>(
          getValueOrCreateConstantIndexOp(b, b.getLoc(), size), elements);
    anyElements = b.createOrFold<arith::OrIOp>(elements, anyElements);
  }
  Value isIdle =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, anyElements, zero);
  return arith::SelectOp::create(b, isIdle, zero, count);
}

static LogicalResult outline(Operation *kernel, func::FuncOp entry,
                             size_t position, SymbolTable &symbols) {
  auto forall = dyn_cast<scf::ForallOp>(kernel);
  if (!forall || forall.getRank() != 1 || !forall.isNormalized() ||
      forall.getNumResults() != 0)
    return kernel->emitError("expected a CPU kernel to be an 'scf.forall' "
                             "without results over tasks 0, 1, ...");
  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  Value numTasks = countTasks(b, forall);
  simplifyCaptures(forall);
  SetVector<Value> captures;
  getUsedValuesDefinedAbove(forall.getRegion(), captures);
  func::FuncOp function = createTaskLoop(
      forall, (entry.getName() + ".kernel" + Twine(position)).str(),
      captures.getArrayRef());
  StringAttr name = symbols.insert(function, entry->getIterator());
  annotateBuffers(function, /*synchronizes=*/false);

  rt::ParallelForOp::create(b, FlatSymbolRefAttr::get(name), numTasks,
                            captures.getArrayRef());
  forall.erase();
  return hoistAllocations(function);
}

namespace {
struct OutlineCpuKernels
    : jagged::impl::OutlineCpuKernelsPassBase<OutlineCpuKernels> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (func::FuncOp entry : getEntries(getOperation()))
      for (auto [position, kernel] : llvm::enumerate(getInlineKernels(entry)))
        if (failed(outline(kernel, entry, position, symbols)))
          return signalPassFailure();
  }
};
} // namespace
