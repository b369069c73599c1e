// Does the work of jagged-opt and jagged-run for one line of JSON after
// another, as starting them would take longer than most of the fuzzer's
// requests.
//
//   {"ir": ..., "passes": "jagged-vjp{func=f}"} -> {"ir": ...}
//   {"ir": ..., "entry": "f", "target": "cpu", "chip": "sm_80", "fuse": true,
//    "optimize": true, "inputs": [paths], "outputs": prefix}
//                                               -> {"outputs": [paths]}
//
// The answer to a request that fails is {"error": ...}.

#include "Call.h"
#include "DeviceMemory.h"
#include "Inputs.h"
#include "Outputs.h"

#include "JaggedDialect/Compiler/Compiler.h"
#include "JaggedDialect/Compiler/Registration.h"
#include "JaggedDialect/CudaSim/CudaSim.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"

#include <iostream>

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::run;
namespace json = llvm::json;

namespace {
struct Request {
  std::string ir, passes, entry, target, chip, outputs;
  std::vector<std::string> inputs;
  bool fuse = true, optimize = true;
  int vectorBits = 0;
};

bool fromJSON(const json::Value &value, Request &request, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("ir", request.ir) &&
         fields.mapOptional("passes", request.passes) &&
         fields.mapOptional("entry", request.entry) &&
         fields.mapOptional("target", request.target) &&
         fields.mapOptional("chip", request.chip) &&
         fields.mapOptional("outputs", request.outputs) &&
         fields.mapOptional("inputs", request.inputs) &&
         fields.mapOptional("fuse", request.fuse) &&
         fields.mapOptional("optimize", request.optimize) &&
         fields.mapOptional("vector_bits", request.vectorBits);
}
} // namespace

static Expected<json::Object> transform(ModuleOp module, StringRef passes) {
  PassManager pm(module.getContext());
  if (failed(parsePassPipeline(passes, pm)) || failed(pm.run(module)))
    return makeError("the passes failed");
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return json::Object{{"ir", text}};
}

static Expected<CallResult> call(func::FuncOp function, ArrayRef<Array> inputs,
                                 const Request &request) {
  if (request.target == "interp")
    return callInterpreted(function, inputs, {});
  bool isCpu = request.target == "cpu";
  FailureOr<CompiledEntry> entry =
      compile(function->getParentOfType<ModuleOp>(),
              {.entry = request.entry,
               .target = isCpu ? Target::Cpu : Target::CudaSim,
               .chip = request.chip,
               .fuse = request.fuse,
               .optimize = request.optimize,
               .vectorBits = static_cast<unsigned>(request.vectorBits)});
  if (failed(entry))
    return makeError("the function does not compile");
  jagged_device_t *device = nullptr;
  if (Error error = toError(isCpu ? jagged_device_create_cpu(&device)
                                  : jagged_device_create_cuda(
                                        &getSimulatedCudaDriver(), 0, &device)))
    return error;
  Expected<CallResult> result =
      callCompiled(device, **entry, inputs, {.checkMemory = isCpu});
  jagged_device_destroy(device);
  return result;
}

static Expected<json::Object> serve(StringRef line, MLIRContext &context) {
  Expected<Request> request = json::parse<Request>(line);
  if (!request)
    return request.takeError();
  auto module = parseSourceString<ModuleOp>(request->ir, &context);
  if (!module)
    return makeError("the IR is invalid");
  if (!request->passes.empty())
    return transform(*module, request->passes);

  auto function = module->lookupSymbol<func::FuncOp>(request->entry);
  if (!function)
    return makeError("no function '{0}'", request->entry);
  auto inputs = readInputs(function, request->inputs, /*shapesSuffice=*/false);
  if (!inputs)
    return inputs.takeError();
  Expected<CallResult> result = call(function, *inputs, *request);
  if (!result)
    return result.takeError();
  std::vector<std::string> paths;
  for (unsigned number : llvm::seq(function.getNumResults()))
    paths.push_back(llvm::formatv("{0}{1}.npy", request->outputs, number));
  if (Error error = writeOutputs(paths, [&](size_t position, raw_ostream &os) {
        writeNpy(result->results[position], os);
      }))
    return error;
  return json::Object{{"outputs", paths}};
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  registerJaggedPasses();
  DialectRegistry registry;
  registerJaggedDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  std::string diagnostics;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    llvm::raw_string_ostream(diagnostics)
        << diagnostic.getLocation() << ": " << diagnostic << "\n";
  });
  for (std::string line; std::getline(std::cin, line); diagnostics.clear()) {
    Expected<json::Object> answer = serve(line, context);
    llvm::outs() << json::Value(
                        answer
                            ? std::move(*answer)
                            : json::Object{{"error",
                                            diagnostics +
                                                toString(answer.takeError())}})
                 << "\n";
    llvm::outs().flush();
  }
}
