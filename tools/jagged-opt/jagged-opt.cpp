// Upstream's driver, with the other tools' ways of reading and writing files.

#include "Outputs.h"

#include "JaggedDialect/Compiler/Parse.h"
#include "JaggedDialect/Compiler/Registration.h"
#include "JaggedDialect/Compiler/Source.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using namespace mlir::jagged;

static std::atomic<bool> isReading = false;

/// Some typing errors crash upstream's parsers and verifiers. A crash in a pass
/// is ours, and goes on to print its stack.
static void reportCrashOfReader(void *) {
  if (!isReading)
    return;
  llvm::errs() << "jagged-opt: error: " << kReaderCrashed << "\n";
  std::_Exit(EXIT_FAILURE);
}

/// The driver makes a context, reads a piece of the input, and then sets up the
/// passes.
static MlirOptMainConfig trackReading(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *, BuiltinDialect *) { isReading = true; });
  auto config = MlirOptMainConfig::createFromCLOptions();
  return config.setPassPipelineSetupFn([config](PassManager &passes) {
    isReading = false;
    return config.setupPassPipeline(passes);
  });
}

static Error optimize(const std::string &input, const std::string &output,
                      DialectRegistry &registry) {
  MlirOptMainConfig config = trackReading(registry);
  bool needsNoInput = config.shouldShowDialects() || config.shouldListPasses();
  auto file = needsNoInput ? llvm::MemoryBuffer::getMemBuffer("")
                           : llvm::MemoryBuffer::getFileOrSTDIN(input);
  if (!file)
    return llvm::createFileError(input, file.getError());
  auto source = prepareSource(**file);
  if (!source)
    return llvm::createFileError(input, source.takeError());

  std::string text;
  llvm::raw_string_ostream draft(text);
  bool prints = output == "-";
  if (failed(
          MlirOptMain(prints ? static_cast<raw_ostream &>(llvm::outs()) : draft,
                      std::move(*source), registry, config)))
    return llvm::make_error<DiagnosedError>();
  if (prints)
    return Error::success();
  return writeOutputs(output, [&](size_t, raw_ostream &os) { os << text; });
}

int main(int argc, char **argv) {
  // Handlers run in the order in which they are added.
  llvm::sys::AddSignalHandler(reportCrashOfReader, nullptr);
  llvm::InitLLVM init(argc, argv);
  exitWhenOutOfMemory("jagged-opt");
  DialectRegistry registry;
  registerJaggedDialects(registry);
  registerJaggedPasses();
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Jagged optimizer driver\n", registry);
  return report("jagged-opt", optimize(input, output, registry));
}
