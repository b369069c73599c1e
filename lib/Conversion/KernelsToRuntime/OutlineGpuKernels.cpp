#include "Captures.h"
#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_OUTLINEGPUKERNELSPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

static std::string getPtxName(const Twine &suffix) {
  std::string name = ("jagged_" + suffix).str();
  std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
  return name;
}

static bool hasOneAxis(gpu::LaunchOp launch) {
  return !launch.hasClusterSize() && !launch.getAsyncToken() &&
         llvm::all_of(ValueRange{launch.getGridSizeY(), launch.getGridSizeZ(),
                                 launch.getBlockSizeY(),
                                 launch.getBlockSizeZ()},
                      [](Value size) { return matchPattern(size, m_One()); });
}

static bool synchronizesThreads(gpu::GPUFuncOp kernel) {
  return anyNested(
      kernel, llvm::IsaPred<gpu::BarrierOp, NVVM::BarrierOp, NVVM::Barrier0Op,
                            NVVM::SyncWarpOp, NVVM::MembarOp>);
}

static LogicalResult outline(Operation *kernel, func::FuncOp entry,
                             size_t position, gpu::GPUModuleOp kernels) {
  auto launch = dyn_cast<gpu::LaunchOp>(kernel);
  if (!launch || !hasOneAxis(launch))
    return kernel->emitError(
        "expected a GPU kernel to be a 'gpu.launch' over the x axis alone");
  simplifyCaptures(launch);
  SmallVector<Value> captures;
  gpu::GPUFuncOp function = outlineKernelFunc(
      launch,
      getPtxName(entry.getName() + "_" + Twine(position) + "_" +
                 launch.getFunction().value_or("kernel")),
      captures);
  kernels.getBody()->push_back(function);
  StringRef minBlocks = NVVM::NVVMDialect::getMinctasmAttrName();
  if (Attribute count = launch->getDiscardableAttr(minBlocks))
    function->setDiscardableAttr(minBlocks, count);

  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  annotateBuffers(function, synchronizesThreads(function));
  for (unsigned i = 0; i < function.getNumWorkgroupAttributions(); ++i)
    function.setWorkgroupAttributionAttr(
        i, b.getStringAttr(LLVM::LLVMDialect::getAlignAttrName()),
        b.getI64IntegerAttr(kernelBufferAlignment));
  gpu::LaunchFuncOp::create(b, function, launch.getGridSizeOperandValues(),
                            launch.getBlockSizeOperandValues(),
                            launch.getDynamicSharedMemorySize(), captures);
  launch.erase();

  IRRewriter rewriter(b);
  (void)runRegionDCE(rewriter, function.getBody());
  return hoistAllocations(function);
}

/// Copies the constants that the kernels read from the host's module, and adds
/// the originals to `imported`.
static void importGlobals(gpu::GPUModuleOp kernels, SymbolTable &hostSymbols,
                          SetVector<Operation *> &imported) {
  DenseMap<Operation *, std::string> names;
  auto b = OpBuilder::atBlockBegin(kernels.getBody());
  kernels.walk([&](memref::GetGlobalOp use) {
    Operation *original = hostSymbols.lookup(use.getName());
    auto [name, isNew] =
        names.try_emplace(original, "constant" + std::to_string(names.size()));
    if (isNew) {
      auto copy = cast<memref::GlobalOp>(b.clone(*original));
      copy.setSymName(name->second);
      copy.setPrivate();
      copy.setAlignment(kernelBufferAlignment);
      imported.insert(original);
    }
    use.setName(name->second);
  });
}

namespace {
struct OutlineGpuKernels
    : jagged::impl::OutlineGpuKernelsPassBase<OutlineGpuKernels> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    SetVector<Operation *> imported;
    for (func::FuncOp entry : getEntries(module)) {
      if (getDeviceCode(entry))
        continue;
      OpBuilder b(&getContext());
      auto kernels = gpu::GPUModuleOp::create(
          b, entry.getLoc(), (entry.getName() + ".kernels").str());
      StringAttr name = symbols.insert(kernels, entry->getIterator());
      entry->setAttr(deviceCodeAttrName, FlatSymbolRefAttr::get(name));
      module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                      b.getUnitAttr());
      for (auto [position, kernel] : llvm::enumerate(getInlineKernels(entry)))
        if (failed(outline(kernel, entry, position, kernels)))
          return signalPassFailure();
      importGlobals(kernels, symbols, imported);
      // What the kernels now recompute is dead on the host.
      IRRewriter rewriter(b);
      (void)runRegionDCE(rewriter, entry.getBody());
    }
    for (Operation *global : imported)
      if (cast<memref::GlobalOp>(global).isPrivate() &&
          SymbolTable::symbolKnownUseEmpty(global, module))
        symbols.erase(global);
  }
};
} // namespace
