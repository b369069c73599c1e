#ifndef JAGGED_TEST_FUZZ_PARSE_H
#define JAGGED_TEST_FUZZ_PARSE_H

#include "JaggedDialect/Compiler/Parse.h"
#include "JaggedDialect/Compiler/Source.h"

namespace mlir::jagged::fuzz {

/// As `parseModule`, which would hide a crash from the fuzzers.
inline OwningOpRef<ModuleOp> parseText(StringRef text, MLIRContext *context) {
  auto prepared = llvm::expectedToStdOptional(prepareSource({text, "input"}));
  if (!prepared)
    return nullptr;
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*prepared), SMLoc());
  return parseUnprotected(sources, context);
}

} // namespace mlir::jagged::fuzz

#endif // JAGGED_TEST_FUZZ_PARSE_H
