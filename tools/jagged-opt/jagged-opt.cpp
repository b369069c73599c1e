// Upstream's driver, with the other tools' ways of reading and writing files.

#include "Outputs.h"

#include "JaggedDialect/Compiler/Registration.h"
#include "JaggedDialect/Compiler/Source.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using namespace mlir::jagged;

static Error optimize(const std::string &input, const std::string &output,
                      DialectRegistry &registry) {
  auto config = MlirOptMainConfig::createFromCLOptions();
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
  llvm::InitLLVM init(argc, argv);
  exitWhenOutOfMemory("jagged-opt");
  DialectRegistry registry;
  registerJaggedDialects(registry);
  registerJaggedPasses();
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Jagged optimizer driver\n", registry);
  return report("jagged-opt", optimize(input, output, registry));
}
