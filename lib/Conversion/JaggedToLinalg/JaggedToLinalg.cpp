#include "Entries.h"
#include "EntryLowering.h"
#include "ExpandOps.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Dialect/Runtime/Runtime.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_CONVERTJAGGEDTOLINALGPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

static bool isConverted(func::FuncOp entry) {
  auto declared = entry->getAttrOfType<TypeAttr>(
      rt::RuntimeDialect::EntryAttrHelper::getNameStr());
  return !declared || declared.getValue() != entry.getFunctionType();
}

namespace {
struct ConvertJaggedToLinalgPass
    : jagged::impl::ConvertJaggedToLinalgPassBase<ConvertJaggedToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (getEntries(module).empty() && failed(prepareEntries(module, "")))
      return signalPassFailure();
    for (func::FuncOp entry : getEntries(module)) {
      if (isConverted(entry))
        continue;
      removeRedundantOps(entry);
      if (failed(verifyConvertible(entry)))
        return signalPassFailure();
      normalizeLoopSteps(entry);
      expandOps(entry, forCpu);
      removeRedundantOps(entry);
      EntryLowering(entry, forCpu).run();
      removeRedundantOps(entry);
    }
  }
};
} // namespace
