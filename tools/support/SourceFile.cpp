#include "SourceFile.h"

#include "JaggedDialect/Compiler/Registration.h"
#include "JaggedDialect/Compiler/Source.h"

using namespace mlir;
using namespace mlir::jagged;

static Expected<func::FuncOp> findEntry(ModuleOp module, StringRef name) {
  SmallVector<func::FuncOp> candidates;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == name)
      return function;
    if (function.isPublic())
      candidates.push_back(function);
  }
  if (name.empty() && candidates.size() == 1)
    return candidates.front();
  std::string names = llvm::join(
      llvm::map_range(candidates, [](func::FuncOp f) { return f.getName(); }),
      ", ");
  std::string choices = candidates.empty()
                            ? "the file has no public function"
                            : "the public functions are " + names;
  if (name.empty())
    return makeError("expected --entry; {0}", choices);
  return makeError("no function '{0}' with a body; {1}", name, choices);
}

Error jagged::withEntry(StringRef path, StringRef entry,
                        function_ref<Error(func::FuncOp)> use) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return llvm::createFileError(path, file.getError());
  llvm::SourceMgr sources;
  DialectRegistry registry;
  registerJaggedDialects(registry);
  // A verifier's crash can be caught only on this thread.
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> module = parseModule(**file, sources, &context);
  if (!module)
    return llvm::make_error<DiagnosedError>();
  context.enableMultithreading();
  Expected<func::FuncOp> function = findEntry(*module, entry);
  if (!function)
    return function.takeError();
  return use(*function);
}
