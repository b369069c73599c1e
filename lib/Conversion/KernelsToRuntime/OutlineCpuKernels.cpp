#include "Captures.h"
#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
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

static LogicalResult outline(Operation *kernel, func::FuncOp entry,
                             size_t position, SymbolTable &symbols) {
  auto forall = dyn_cast<scf::ForallOp>(kernel);
  if (!forall || forall.getRank() != 1 || !forall.isNormalized() ||
      forall.getNumResults() != 0)
    return kernel->emitError("expected a CPU kernel to be an 'scf.forall' "
                             "without results over tasks 0, 1, ...");
  simplifyCaptures(forall);
  SetVector<Value> captures;
  getUsedValuesDefinedAbove(forall.getRegion(), captures);
  func::FuncOp function = createTaskLoop(
      forall, (entry.getName() + ".kernel" + Twine(position)).str(),
      captures.getArrayRef());
  StringAttr name = symbols.insert(function, entry->getIterator());
  annotateBuffers(function, /*synchronizes=*/false);

  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  rt::ParallelForOp::create(b, FlatSymbolRefAttr::get(name),
                            forall.getUpperBound(b).front(),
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
