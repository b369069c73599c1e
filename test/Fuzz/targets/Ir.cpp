// IR text gets a diagnostic, or verifies and survives being written as text and
// as bytecode.

#include "../Parse.h"
#include "Target.h"

#include "JaggedDialect/Compiler/Registration.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::jagged::fuzz;

/// Loading dialects takes longer than parsing, but a context never frees what
/// it has interned.
static MLIRContext &getContext() {
  static std::optional<MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 2000 == 0) {
    DialectRegistry registry;
    jagged::registerJaggedDialects(registry);
    context.emplace(registry, MLIRContext::Threading::DISABLED);
    context->printOpOnDiagnostic(false);
  }
  return context.value();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef source(reinterpret_cast<const char *>(data), size);
  // MLIR's reader trusts the counts and types in bytecode.
  if (isBytecode({source, "input"}))
    return -1;
  MLIRContext &context = getContext();
  std::string diagnostics;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    diagnostics += diagnostic.str() + "\n";
  });
  auto module = parseText(source, &context);
  if (!module)
    return 0;

  std::string text, bytecode;
  llvm::raw_string_ostream textStream(text), bytecodeStream(bytecode);
  module->print(textStream);
  require(succeeded(writeBytecodeToFile(*module, bytecodeStream)),
          "no bytecode was written");
  for (const std::string &written : {text, bytecode})
    require(bool(parseSourceString<ModuleOp>(written, &context)),
            "what was written does not parse:\n" + Twine(diagnostics) + text);
  return 0;
}
