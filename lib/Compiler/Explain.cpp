#include "JaggedDialect/Compiler/Passes.h"
#include "JaggedDialect/Conversion/KernelReasons.h"
#include "JaggedDialect/Dialect/Runtime/Runtime.h"
#include "PipelineStages.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <set>

namespace mlir::jagged {
#define GEN_PASS_DEF_EXPLAINPASS
#include "JaggedDialect/Compiler/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// Where the code of `kernel` comes from, such as "f.mlir:3,5-7".
static std::string describeSources(rt::KernelOp kernel) {
  llvm::MapVector<StringAttr, std::set<unsigned>> files;
  kernel->walk([&](Operation *op) {
    if (op->hasTrait<OpTrait::ConstantLike>())
      return;
    if (auto position = op->getLoc()->findInstanceOf<FileLineColRange>())
      files[position.getFilename()].insert(position.getStartLine());
  });
  std::string text;
  llvm::raw_string_ostream out(text);
  for (const auto &[file, lines] : files) {
    out << (text.empty() ? ", from " : " and ") << file.getValue() << ':';
    llvm::ListSeparator comma(",");
    for (unsigned line : lines) {
      if (!lines.contains(line - 1))
        out << comma << line;
      else if (!lines.contains(line + 1))
        out << '-' << line;
    }
  }
  return text;
}

static void explain(rt::KernelOp kernel, StringRef function, size_t number) {
  SmallVector<StringRef> reasons = takeReasons(kernel);
  InFlightDiagnostic remark = emitRemark(kernel.getLoc());
  remark << "@" << function << " kernel " << number << ": "
         << stringifySchedule(kernel.getSchedule()) << describeSources(kernel);
  for (StringRef reason : reasons)
    remark.attachNote() << reason;

  llvm::SmallSetVector<Location, 4> loops;
  for (auto stage : kernel.getOps<linalg::GenericOp>())
    stage->walk([&](Operation *op) {
      if (isa<scf::ForOp, scf::WhileOp>(op))
        loops.insert(op->getLoc());
    });
  for (Location loop : loops)
    remark.attachNote(loop)
        << "this fits no stage of the schedule, and runs as a loop inside one";
}

static void explain(func::FuncOp function) {
  size_t number = 0;
  function.walk([&](Operation *op) {
    if (auto kernel = dyn_cast<rt::KernelOp>(op))
      explain(kernel, function.getName(), number++);
    else if (isa<rt::ReadOp>(op))
      emitRemark(op->getLoc()) << "@" << function.getName()
                               << " waits for a size that depends on data";
  });
}

namespace {
struct ExplainPass : jagged::impl::ExplainPassBase<ExplainPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm;
    buildKernelPipeline(pm, entry, fuse, target);
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    OwningOpRef<ModuleOp> copy = getOperation().clone();
    PassManager pm(&getContext());
    buildKernelPipeline(pm, entry, fuse, target);
    if (failed(pm.run(*copy)))
      return signalPassFailure();
    for (func::FuncOp function : copy->getOps<func::FuncOp>())
      explain(function);
  }
};
} // namespace
