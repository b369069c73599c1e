#include "Trial.h"

#include "Call.h"
#include "DeviceMemory.h"
#include "Inputs.h"
#include "JaggedDialect/Compiler/Compiler.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fuzz;
using namespace mlir::jagged::run;

/// `{0}` is the function.
static constexpr const char *passes[] = {"canonicalize",
                                         "jagged-infer-shapes",
                                         "jagged-insert-checks",
                                         "jagged-shape-functions{{func={0}}",
                                         "jagged-jvp{{func={0}}",
                                         "jagged-vjp{{func={0}}",
                                         "jagged-vjp{{func={0} split}",
                                         "jagged-vmap{{func={0}}",
                                         "jagged-raise-attention",
                                         "jagged-decompose",
                                         "jagged-fuse",
                                         "jagged-decompose,jagged-fuse",
                                         "jagged-explain{{entry={0}}",
                                         "jagged-prepare-entries",
                                         "convert-jagged-to-linalg",
                                         "convert-linalg-to-cpu",
                                         "convert-linalg-to-gpu",
                                         "jagged-lower-faults",
                                         "jagged-outline-cpu-kernels",
                                         "jagged-outline-gpu-kernels",
                                         "jagged-plan-workspace",
                                         "jagged-legalize-arithmetic",
                                         "convert-jagged-tile-to-nvvm",
                                         "convert-jagged-kernels-to-nvvm",
                                         "jagged-serialize-kernels",
                                         "convert-jagged-rt-to-llvm"};

/// Whether `step` succeeds. If it does not, it must say why.
static bool attempt(MLIRContext *context, const Twine &command,
                    function_ref<LogicalResult()> step) {
  llvm::errs() << "$ " << command << "\n";
  bool isDiagnosed = false;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return;
    llvm::errs() << "error: " << diagnostic << "\n";
    isDiagnosed = true;
  });
  bool hasSucceeded = succeeded(step());
  if (!hasSucceeded && !isDiagnosed)
    llvm::reportFatalInternalError("the step failed without a diagnostic");
  return hasSucceeded;
}

static void runPasses(ModuleOp source, const std::string &pipeline) {
  OwningOpRef<ModuleOp> module = source.clone();
  PassManager pm = PassManager::on<ModuleOp>(source.getContext());
  if (failed(parsePassPipeline(pipeline, pm)))
    llvm::reportFatalInternalError("no such pass");
  attempt(source.getContext(),
          "jagged-opt program.mlir -pass-pipeline='builtin.module(" + pipeline +
              ")'",
          [&] { return pm.run(*module); });
}

/// Sizes that are near each other and ascending integers make a valid call
/// often enough. Gives nothing if an argument is too large to try.
static std::optional<std::vector<Array>> makeArguments(func::FuncOp function,
                                                       Random &random) {
  int64_t usual = random.pick({0, 1, 2, 3, 4, 4, 8, 19});
  std::vector<Array> arguments;
  for (Type type : function.getArgumentTypes()) {
    ElementType element = interp::getElementType(type).value();
    Shape shape;
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      llvm::append_range(shape, tensor.getShape());
    for (int64_t &size : shape)
      if (ShapedType::isDynamic(size))
        size = usual + (!isFloat(element) && random.oneIn(2));
    if (interp::countElements(shape).value_or(INT64_MAX) > 1 << 16)
      return std::nullopt;
    Array &array = arguments.emplace_back(Array::zeros(element, shape));
    int64_t next = shape.empty() ? random.pick<int64_t>({0, 1, usual, -1}) : 0;
    for (int64_t i : llvm::seq(array.size())) {
      array.set(i, isFloat(element) ? Scalar{.f = 0.5} : Scalar{.i = next});
      next += !random.oneIn(3);
    }
  }
  return arguments;
}

static bool call(func::FuncOp function, const jagged_entry_t &entry,
                 const std::string &command, Random &random) {
  jagged_device_t *device = nullptr;
  llvm::cantFail(toError(jagged_device_create_cpu(&device)));
  bool isAnswered = false;
  for (int i = 0; i < 8; ++i) {
    std::optional<std::vector<Array>> arguments =
        makeArguments(function, random);
    if (!arguments)
      continue;
    std::string inputs;
    llvm::raw_string_ostream os(inputs);
    for (const Array &argument : *arguments) {
      printLiteral(argument, os << " --input='");
      os << "'";
    }
    llvm::errs() << "$ " << command << " --target=cpu --optimize=false "
                 << "--check-memory" << inputs << "\n";
    std::string error =
        toString(callCompiled(device, entry, *arguments, {.checkMemory = true})
                     .takeError());
    if (StringRef(error).contains("memory check"))
      llvm::reportFatalInternalError(Twine(error));
    if (error.empty() && !std::exchange(isAnswered, true))
      attempt(function.getContext(), command + " --target=interp" + inputs,
              [&] {
                llvm::consumeError(
                    callInterpreted(function, *arguments, {}).takeError());
                return success();
              });
  }
  jagged_device_destroy(device);
  return isAnswered;
}

/// Whether a loop could outlast the time limit through no fault of ours.
static bool mayRunLong(ModuleOp module) {
  bool hasWhile = false, hasFor = false, hasLargeNumber = false;
  module.walk([&](Operation *op) {
    hasWhile |= isa<scf::WhileOp>(op);
    hasFor |= isa<scf::ForOp>(op);
    APInt number;
    hasLargeNumber |= op->getNumResults() == 1 &&
                      matchPattern(op, m_ConstantInt(&number)) &&
                      number.abs().ugt(1 << 12);
  });
  return hasWhile || (hasFor && hasLargeNumber);
}

Outcome fuzz::runTrial(func::FuncOp function, Random &random) {
  auto module = function->getParentOfType<ModuleOp>();
  std::string name = function.getName().str();
  for (const char *pipeline : passes)
    runPasses(module, llvm::formatv(/*Validate=*/false, pipeline, name));

  CompileOptions options{.entry = name,
                         .chip = random.pick({"sm_80", "sm_90a"}),
                         .fuse = !random.oneIn(4),
                         .optimize = false};
  std::string command = llvm::formatv(
      "jagged-run program.mlir --entry={0} --fuse={1}", name, options.fuse);
  // The GPU's pipeline takes longer than all other steps together.
  if (random.oneIn(3))
    attempt(module.getContext(), command + " --emit=ptx --chip=" + options.chip,
            [&] { return LogicalResult(emitPtx(module, options)); });
  std::optional<CompiledEntry> entry;
  attempt(module.getContext(), command + " --emit=llvm --target=cpu", [&] {
    entry = compile(module, options);
    return success(entry.has_value());
  });
  if (!entry)
    return Outcome::Refused;
  llvm::cantFail(checkSignature(function));
  return !mayRunLong(module) && call(function, **entry, command, random)
             ? Outcome::Answered
             : Outcome::Compiled;
}
