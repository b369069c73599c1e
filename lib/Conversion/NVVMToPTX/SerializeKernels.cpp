#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "Libdevice.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/Internalize.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_SERIALIZEKERNELSPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

constexpr StringLiteral nvptxTriple = "nvptx64-nvidia-cuda";

/// Older chips lack the synchronising shuffles and votes that kernels use.
constexpr unsigned oldestChip = 70;

static const llvm::Target &getNvptx() {
  static const llvm::Target *target = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(llvm::Triple(nvptxTriple), error);
  }();
  return *target;
}

static SmallVector<StringRef> getSupportedChips() {
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      getNvptx().createMCSubtargetInfo(llvm::Triple(nvptxTriple), "", ""));
  SmallVector<StringRef> chips;
  for (const llvm::SubtargetSubTypeKV &chip :
       info->getAllProcessorDescriptions()) {
    StringRef digits = StringRef(chip.Key).drop_until(llvm::isDigit);
    unsigned number = 0;
    if (!digits.consumeInteger(10, number) && number >= oldestChip)
      chips.push_back(chip.Key);
  }
  llvm::sort(chips,
             [](StringRef x, StringRef y) { return x.compare_numeric(y) < 0; });
  return chips;
}

static const llvm::GlobalValue *
findUndefinedSymbol(const llvm::Module &module) {
  for (const llvm::GlobalValue &symbol : module.global_values())
    // An array of dynamic shared memory is declared but never defined.
    if (symbol.isDeclaration() && !symbol.use_empty() &&
        !symbol.getName().starts_with("llvm.") &&
        symbol.getAddressSpace() != NVVM::NVVMMemorySpace::Shared)
      return &symbol;
  return nullptr;
}

static LogicalResult linkLibdevice(llvm::Module &module, Location loc) {
  llvm::Expected<std::unique_ptr<llvm::Module>> libdevice =
      llvm::getLazyBitcodeModule({getLibdevice(), "libdevice"},
                                 module.getContext());
  if (!libdevice)
    return emitError(loc, "can't read the embedded libdevice: ")
           << llvm::toString(libdevice.takeError());
  (*libdevice)->setTargetTriple(module.getTargetTriple());
  (*libdevice)->setDataLayout(module.getDataLayout());
  auto internalize = [](llvm::Module &linked, const StringSet<> &added) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue &symbol) {
      return !added.contains(symbol.getName());
    });
  };
  if (llvm::Linker::linkModules(module, std::move(*libdevice),
                                llvm::Linker::LinkOnlyNeeded, internalize))
    return emitError(loc, "can't link libdevice");
  return success();
}

static FailureOr<std::string>
compileToPtx(llvm::Module &module, llvm::TargetMachine &machine, Location loc) {
  if (findUndefinedSymbol(module) && failed(linkLibdevice(module, loc)))
    return failure();
  if (llvm::Error error = makeOptimizingTransformer(3, 0, &machine)(&module))
    return emitError(loc, llvm::toString(std::move(error)));
  if (const llvm::GlobalValue *symbol = findUndefinedSymbol(module))
    return emitError(loc, "unresolved symbol '")
           << symbol->getName() << "' in a kernel";

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr,
                                  llvm::CodeGenFileType::AssemblyFile))
    return emitError(loc, "this LLVM can't emit PTX");
  passes.run(module);
  return std::string(ptx);
}

/// A driver would refuse the module only when it is loaded.
static LogicalResult verifyParameterBytes(const llvm::Module &module,
                                          Location loc) {
  constexpr uint64_t kMaxBytes = 4096;
  const llvm::DataLayout &layout = module.getDataLayout();
  for (const llvm::Function &kernel : module) {
    uint64_t bytes = 0;
    for (const llvm::Argument &parameter : kernel.args()) {
      llvm::Type *type = parameter.hasByValAttr()
                             ? parameter.getParamByValType()
                             : parameter.getType();
      if (type->isSized())
        bytes = llvm::alignTo(bytes, layout.getABITypeAlign(type)) +
                layout.getTypeAllocSize(type);
    }
    if (bytes > kMaxBytes)
      return emitError(loc, "expected at most ")
             << kMaxBytes << " bytes of parameters for a GPU kernel, but "
             << kernel.getName() << " has " << bytes
             << "; have one op read fewer tensors";
  }
  return success();
}

namespace {
struct SerializeKernels
    : jagged::impl::SerializeKernelsPassBase<SerializeKernels> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyOptions()))
      return signalPassFailure();
    for (func::FuncOp entry : getEntries(getOperation()))
      if (auto kernels =
              dyn_cast_if_present<gpu::GPUModuleOp>(getDeviceCode(entry));
          kernels && failed(replaceWithBinary(kernels)))
        return signalPassFailure();
  }

  LogicalResult verifyOptions() {
    Location loc = getOperation().getLoc();
    SmallVector<StringRef> chips = getSupportedChips();
    if (!llvm::is_contained(chips, chip.getValue()))
      return emitError(loc, "unknown chip '")
             << chip.getValue() << "'; expected one of "
             << llvm::join(chips, ", ");
    if (format != "isa" && format != "llvm")
      return emitError(loc, "unknown format '")
             << format.getValue() << "'; expected isa or llvm";
    return success();
  }

  FailureOr<std::string> serialize(gpu::GPUModuleOp kernels) {
    // With no feature named, LLVM picks the chip's first version of PTX.
    std::unique_ptr<llvm::TargetMachine> machine(getNvptx().createTargetMachine(
        llvm::Triple(nvptxTriple), chip, /*Features=*/"", {}, std::nullopt,
        std::nullopt, llvm::CodeGenOptLevel::Aggressive));
    Builder b(kernels);
    kernels->setAttr(
        LLVM::LLVMDialect::getDataLayoutAttrName(),
        b.getStringAttr(machine->createDataLayout().getStringRepresentation()));
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module =
        translateModuleToLLVMIR(kernels, context, "kernels");
    if (!module || failed(verifyParameterBytes(*module, kernels.getLoc())))
      return failure();
    module->setTargetTriple(machine->getTargetTriple());
    if (format == "isa")
      return compileToPtx(*module, *machine, kernels.getLoc());
    std::string text;
    llvm::raw_string_ostream(text) << *module;
    return text;
  }

  LogicalResult replaceWithBinary(gpu::GPUModuleOp kernels) {
    FailureOr<std::string> code = serialize(kernels);
    if (failed(code))
      return failure();
    OpBuilder b(kernels);
    auto target = b.getAttr<NVVM::NVVMTargetAttr>(3, nvptxTriple, chip);
    Attribute object =
        gpu::ObjectAttr::get(target,
                             format == "isa" ? gpu::CompilationTarget::Assembly
                                             : gpu::CompilationTarget::Offload,
                             b.getStringAttr(*code));
    gpu::BinaryOp::create(b, kernels.getLoc(), kernels.getName(),
                          /*offloadingHandler=*/nullptr, ArrayRef(object));
    kernels.erase();
    return success();
  }
};
} // namespace
