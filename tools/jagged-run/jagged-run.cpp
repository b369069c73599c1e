// Runs one function of a file, or prints its result shapes or its code.

#include "Call.h"
#include "DeviceMemory.h"
#include "Inputs.h"
#include "Outputs.h"
#include "SharedOptions.h"
#include "SourceFile.h"

#include "JaggedDialect/Compiler/Compiler.h"
#include "JaggedDialect/CudaSim/CudaSim.h"
#include "JaggedDialect/Transforms/Shapes/Shapes.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::run;

namespace {
enum class Backend { Default, Interp, Cpu, Cuda, CudaSim };
enum class Code { None, Ptx, Llvm };

struct Options : SharedOptions {
  cl::opt<Backend> backend{
      "target", cl::desc("Where to run (default: the GPU if there is one)"),
      cl::values(
          clEnumValN(Backend::Interp, "interp", "The reference interpreter"),
          clEnumValN(Backend::Cpu, "cpu", "Compiled for this CPU"),
          clEnumValN(Backend::Cuda, "cuda", "Compiled for the NVIDIA GPU"),
          clEnumValN(Backend::CudaSim, "cuda-sim", "GPU code, simulated")),
      cl::init(Backend::Default), cl::cat(category)};
  cl::list<std::string> inputs{
      "input", cl::desc("One for each argument: a .npy file or a literal"),
      cl::value_desc("x.npy|[0,2,3]"), cl::cat(category)};
  cl::list<std::string> outputs{
      "output", cl::desc("One for each result (default: print them)"),
      cl::value_desc("y.npy"), cl::cat(category)};
  cl::opt<bool> shapes{
      "shapes", cl::desc("Print result shapes for inputs such as 100x128xf32"),
      cl::cat(category)};
  cl::opt<Code> emit{
      "emit", cl::desc("Print the target's code"),
      cl::values(clEnumValN(Code::Ptx, "ptx", "The GPU's kernels"),
                 clEnumValN(Code::Llvm, "llvm", "LLVM IR")),
      cl::init(Code::None), cl::cat(category)};
  cl::opt<std::string> chip{
      "chip",
      cl::desc("The GPU to compile for (default: $JAGGED_CUDA_CHIP, or else "
               "sm_80, and sm_90a with --emit)"),
      cl::value_desc("sm_80|sm_90a"), cl::cat(category)};
  cl::opt<bool> fuse{"fuse", cl::desc("Fuse kernels (default: true)"),
                     cl::init(true), cl::cat(category)};
  cl::opt<bool> optimize{
      "optimize", cl::desc("Have LLVM optimise the CPU's code (default: true)"),
      cl::init(true), cl::cat(category)};
  cl::opt<bool> benchmark{"benchmark", cl::desc("Time the call"),
                          cl::cat(category)};
  cl::opt<bool> checkMemory{
      "check-memory", cl::Hidden,
      cl::desc("Poison new memory, and report writes outside it"),
      cl::cat(category)};
  cl::opt<bool> misalign{
      "misalign-inputs", cl::Hidden,
      cl::desc("Start each input one element past an aligned address"),
      cl::cat(category)};
  cl::opt<unsigned> vectorBits{
      "vector-bits", cl::Hidden,
      cl::desc("Run the schedules for a CPU with other vectors than this one"),
      cl::value_desc("128|256|512"), cl::cat(category)};
};

struct DeviceDeleter {
  void operator()(jagged_device_t *device) { jagged_device_destroy(device); }
};
struct Device {
  Target target;
  std::unique_ptr<jagged_device_t, DeviceDeleter> handle;
};
} // namespace

static Error checkOptions(const Options &options) {
  bool emits = options.emit != Code::None;
  if (emits + options.shapes + options.benchmark > 1)
    return makeError("expected only one of --emit, --shapes and --benchmark");
  if ((emits || options.shapes) && !options.outputs.empty())
    return makeError("--{0} prints its answer and takes no --output",
                     emits ? "emit" : "shapes");
  if (emits && options.backend == Backend::Interp)
    return makeError("the interpreter has no code to emit");
  if (options.emit == Code::Ptx && options.backend == Backend::Cpu)
    return makeError("the CPU has no PTX; use --emit=llvm or --target=cuda");
  if (options.benchmark && options.checkMemory)
    return makeError("--check-memory would distort --benchmark");
  return Error::success();
}

static Expected<Device> openDevice(Target target) {
  jagged_device_t *handle = nullptr;
  const jagged_cuda_driver_t *driver =
      target == Target::CudaSim ? &getSimulatedCudaDriver() : nullptr;
  if (Error error =
          toError(target == Target::Cpu
                      ? jagged_device_create_cpu(&handle)
                      : jagged_device_create_cuda(driver, 0, &handle)))
    return error;
  return Device{target, {handle, {}}};
}

static Target chooseTarget(Backend backend) {
  if (backend == Backend::Cpu)
    return Target::Cpu;
  if (backend != Backend::Default)
    return backend == Backend::Cuda ? Target::Cuda : Target::CudaSim;
  Expected<Device> gpu = openDevice(Target::Cuda);
  raw_ostream &note = llvm::WithColor::note(llvm::errs(), "jagged-run");
  if (!gpu) {
    note << "using --target=cpu (" << toString(gpu.takeError()) << ")\n";
    return Target::Cpu;
  }
  note << "using --target=cuda (" << jagged_device_name(gpu->handle.get())
       << ")\n";
  return Target::Cuda;
}

static CompileOptions getCompileOptions(func::FuncOp function,
                                        const Options &options, Target target,
                                        const std::string &defaultChip) {
  return {.entry = function.getName().str(),
          .target = target,
          .chip = options.chip.empty() ? defaultChip : options.chip.getValue(),
          .fuse = options.fuse,
          .optimize = options.optimize,
          .allowTf32 = options.allowTf32,
          .vectorBits = options.vectorBits};
}

static Error printCode(func::FuncOp function, const Options &options) {
  auto module = function->getParentOfType<ModuleOp>();
  CompileOptions compilation = getCompileOptions(
      function, options,
      options.emit == Code::Ptx ? Target::Cuda : chooseTarget(options.backend),
      getChipOfEnvironment().value_or("sm_90a"));
  FailureOr<std::string> code = options.emit == Code::Ptx
                                    ? emitPtx(module, compilation)
                                    : emitLlvmIr(module, compilation);
  if (failed(code))
    return llvm::make_error<DiagnosedError>();
  llvm::outs() << *code;
  return Error::success();
}

static Error printShapes(func::FuncOp function, ArrayRef<Array> arguments) {
  SmallVector<SmallVector<int64_t>> known;
  for (auto [type, array] :
       llvm::zip_equal(function.getArgumentTypes(), arguments)) {
    known.emplace_back(array.shape.begin(), array.shape.end());
    if (type.isIntOrIndex())
      known.back().push_back(array.get(0).i);
  }
  auto shapes = computeResultShapes(function, known);
  if (!shapes)
    return shapes.takeError();
  for (auto [type, shape] : llvm::zip_equal(function.getResultTypes(), *shapes))
    llvm::outs() << formatType(*interp::getElementType(type), shape) << "\n";
  return Error::success();
}

static Expected<CallResult>
call(func::FuncOp function, ArrayRef<Array> arguments, const Options &options) {
  // The simulator poisons memory and checks every access itself. Guard bytes
  // would only hide reads just outside a buffer from it.
  CallOptions how{options.benchmark,
                  options.checkMemory && options.backend != Backend::CudaSim,
                  options.misalign};
  if (options.backend == Backend::Interp)
    return callInterpreted(function, arguments, how);
  Expected<Device> device = openDevice(chooseTarget(options.backend));
  if (!device)
    return device.takeError();
  CompileOptions compilation = getCompileOptions(
      function, options, device->target,
      chooseChip(jagged_device_compute_capability(device->handle.get())));
  FailureOr<CompiledEntry> entry =
      compile(function->getParentOfType<ModuleOp>(), compilation);
  if (failed(entry))
    return llvm::make_error<DiagnosedError>();
  return callCompiled(device->handle.get(), **entry, arguments, how);
}

static void printTimes(const CallResult &result) {
  const std::vector<double> &seconds = result.seconds;
  llvm::outs() << llvm::formatv("best {0:f4} ms, median {1:f4} ms",
                                1e3 * seconds.front(),
                                1e3 * seconds[seconds.size() / 2]);
  if (result.allocatedBytes)
    llvm::outs() << ", " << *result.allocatedBytes << " bytes allocated";
  llvm::outs() << "\n";
}

static Error runFunction(func::FuncOp function, const Options &options) {
  if (Error error = checkSignature(function))
    return error;
  if (options.emit != Code::None)
    return printCode(function, options);
  auto arguments = readInputs(function, options.inputs, options.shapes);
  if (!arguments)
    return arguments.takeError();
  if (options.shapes)
    return printShapes(function, *arguments);

  ArrayRef<std::string> outputs = options.outputs;
  if (!outputs.empty() && outputs.size() != function.getNumResults())
    return makeError("expected one --output for each of the {0} results of "
                     "@{1}, but got {2}",
                     function.getNumResults(), function.getName(),
                     outputs.size());
  if (Error error = checkOutputs(outputs, options.file))
    return error;
  Expected<CallResult> result = call(function, *arguments, options);
  if (!result)
    return result.takeError();
  if (!outputs.empty())
    if (Error error =
            writeOutputs(outputs, [&](size_t position, raw_ostream &os) {
              writeNpy(result->results[position], os);
            }))
      return error;
  if (options.benchmark) {
    printTimes(*result);
  } else if (outputs.empty()) {
    for (const Array &array : result->results) {
      llvm::outs() << formatType(array.type, array.shape) << " = ";
      printLiteral(array, llvm::outs());
      llvm::outs() << "\n";
    }
  }
  return Error::success();
}

static Error runFile(const Options &options) {
  if (Error error = checkOptions(options))
    return error;
  if (Error error =
          withEntry(options.file, options.entry, [&](func::FuncOp function) {
            return runFunction(function, options);
          }))
    return error;

  llvm::outs().flush();
  std::error_code code = llvm::outs().error();
  llvm::outs().clear_error();
  return code ? makeError("cannot print: {0}", code.message())
              : Error::success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  exitWhenOutOfMemory("jagged-run");
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv, "Runs a function of jagged IR\n");
  return report("jagged-run", runFile(options));
}
