#include "Jit.h"

#include "JaggedDialect/Conversion/Entries.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Transforms/Scalar/LoopUnrollPass.h"

using namespace mlir;
using namespace mlir::jagged;
namespace orc = llvm::orc;

template <typename T>
static FailureOr<T> unwrap(llvm::Expected<T> value, Location loc) {
  if (!value)
    return emitError(loc, "can't compile for this machine: ")
           << llvm::toString(value.takeError());
  return std::move(*value);
}

static void initializeHostTarget() {
  [[maybe_unused]] static const bool once =
      llvm::InitializeNativeTarget() ||
      llvm::InitializeNativeTargetAsmPrinter();
}

static llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const CompileOptions &options) {
  initializeHostTarget();
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  host->setRelocationModel(llvm::Reloc::PIC_);
  host->setCodeModel(llvm::CodeModel::Small);
  if (options.cpu) {
    host->setCPU(stringifyCpuLevel(*options.cpu).str());
    host->setFeatures("");
  }
  if (!options.optimize)
    host->setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  return host->createTargetMachine();
}

static void runOptimizer(llvm::Module &module, llvm::TargetMachine &machine,
                         bool optimize) {
  // The schedules have vectorised and blocked the hot loops. What is left for
  // LLVM is hoisting, unswitching (which needs O3) and the scalar loops.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;
  tuning.LoopUnrolling = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  // Unrolling in full keeps a row's totals in registers. Unrolling in part only
  // adds branches that short rows mispredict.
  builder.registerLoopOptimizerEndEPCallback(
      [](llvm::LoopPassManager &passes, llvm::OptimizationLevel) {
        passes.addPass(llvm::LoopFullUnrollPass(/*OptLevel=*/3));
      });
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  // Memref descriptors must go in any case, as the fast instruction selector
  // leaves every block that holds a struct to the slow one.
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, optimize ? "default<O3>" : "function(early-cse,adce)"));
  passes.run(module, modules);
}

/// Translates and optimises `source`, and gives what `emit` makes of that.
static FailureOr<std::string> translateAndEmit(
    ModuleOp source, const CompileOptions &options,
    function_ref<FailureOr<std::string>(llvm::Module &, llvm::TargetMachine &)>
        emit) {
  auto created = unwrap(createMachine(options), source.getLoc());
  if (failed(created))
    return failure();
  llvm::TargetMachine &machine = **created;
  source->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(source.getContext(),
                      machine.createDataLayout().getStringRepresentation()));
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(source, context, "jagged");
  if (!module)
    return failure();
  module->setTargetTriple(machine.getTargetTriple());
  runOptimizer(*module, machine, options.optimize);
  return emit(*module, machine);
}

llvm::Expected<CompiledEntry> jagged::loadObject(StringRef object,
                                                 StringRef entry) {
  initializeHostTarget();
  llvm::Expected<std::unique_ptr<orc::LLJIT>> created =
      orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create();
  if (!created)
    return created.takeError();
  std::shared_ptr<orc::LLJIT> jit = std::move(*created);
  // The process's own symbols supply the C library.
  if (llvm::Error error =
          jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
    return error;
  llvm::Expected<orc::ExecutorAddr> address =
      jit->lookup((descriptorPrefix + entry).str());
  if (!address)
    return address.takeError();
  return CompiledEntry(jit, address->toPtr<const jagged_entry_t *>());
}

FailureOr<std::string> jagged::emitHostObject(ModuleOp module,
                                              const CompileOptions &options) {
  auto emit = [&](llvm::Module &code,
                  llvm::TargetMachine &machine) -> FailureOr<std::string> {
    auto object = unwrap(orc::SimpleCompiler(machine)(code), module.getLoc());
    if (failed(object))
      return failure();
    return (*object)->getBuffer().str();
  };
  return translateAndEmit(module, options, emit);
}

FailureOr<std::string> jagged::printHostLlvmIr(ModuleOp module,
                                               const CompileOptions &options) {
  auto print = [](llvm::Module &code, llvm::TargetMachine &) {
    std::string text;
    llvm::raw_string_ostream(text) << code;
    return text;
  };
  return translateAndEmit(module, options, print);
}
