// For mlir-opt's --load-dialect-plugin and --load-pass-plugin.

#include "JaggedDialect/Compiler/Registration.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Config/llvm-config.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Jagged", LLVM_VERSION_STRING,
          [](DialectRegistry *registry) {
            jagged::registerJaggedDialects(*registry);
            jagged::registerJaggedPasses();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Jagged", LLVM_VERSION_STRING,
          jagged::registerJaggedPasses};
}
