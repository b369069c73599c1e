#ifndef JAGGED_TEST_FUZZ_PARSE_H
#define JAGGED_TEST_FUZZ_PARSE_H

#include "JaggedDialect/Compiler/Source.h"
#include "JaggedDialect/Transforms/Utils/Limits.h"
#include "mlir/Parser/Parser.h"

namespace mlir::jagged::fuzz {

/// As `parseModule`, which would hide a crash from the fuzzers.
inline OwningOpRef<ModuleOp> parseUnprotected(StringRef text,
                                              MLIRContext *context) {
  auto prepared = llvm::expectedToStdOptional(prepareSource({text, "input"}));
  if (!prepared)
    return nullptr;
  auto module = parseSourceString<ModuleOp>((*prepared)->getBuffer(), context);
  if (!module ||
      failed(verifyLimits(llvm::to_vector(module->getOps<func::FuncOp>()),
                          SymbolTable(*module))))
    return nullptr;
  return module;
}

} // namespace mlir::jagged::fuzz

#endif // JAGGED_TEST_FUZZ_PARSE_H
