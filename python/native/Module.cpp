// The compiler's side of the extension: IR, passes and object code.

#include "JaggedDialect-c/Compiler.h"
#include "JaggedDialect-c/Dialects.h"
#include "JaggedDialect-c/Passes.h"
#include "Support.h"
#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"
#include "mlir-c/Diagnostics.h"
#include "mlir-c/Pass.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <unordered_map>

namespace jagged::python {
namespace {

/// A handle of the C API, and the function that destroys it.
template <typename Handle, void (*destroy)(Handle)>
struct Owned : Handle {
  Owned(Handle handle = {}) : Handle(handle) {}
  Owned(const Owned &) = delete;
  ~Owned() {
    if (this->ptr)
      destroy(*this);
  }
};

std::string toString(MlirIdentifier name) {
  MlirStringRef text = mlirIdentifierStr(name);
  return {text.data, text.length};
}

std::string toString(MlirType type) {
  std::string text;
  mlirTypePrint(type, append, &text);
  return text;
}

struct Position {
  std::string file;
  int line;
  int column;
};

std::optional<Position> findPosition(MlirLocation loc) {
  if (mlirLocationIsAFileLineColRange(loc))
    return Position{toString(mlirLocationFileLineColRangeGetFilename(loc)),
                    mlirLocationFileLineColRangeGetStartLine(loc),
                    mlirLocationFileLineColRangeGetStartColumn(loc)};
  std::vector<MlirLocation> parts;
  if (mlirLocationIsAName(loc)) {
    parts = {mlirLocationNameGetChildLoc(loc)};
  } else if (mlirLocationIsACallSite(loc)) {
    parts = {mlirLocationCallSiteGetCallee(loc),
             mlirLocationCallSiteGetCaller(loc)};
  } else if (mlirLocationIsAFused(loc)) {
    parts.resize(mlirLocationFusedGetNumLocations(loc));
    mlirLocationFusedGetLocations(loc, parts.data());
  }
  for (MlirLocation part : parts)
    if (std::optional<Position> position = findPosition(part))
      return position;
  return std::nullopt;
}

/// The errors and remarks of one step, a line each.
struct Diagnostics {
  void add(MlirDiagnostic diagnostic) {
    MlirDiagnosticSeverity severity = mlirDiagnosticGetSeverity(diagnostic);
    auto position = findPosition(mlirDiagnosticGetLocation(diagnostic));
    if (severity == MlirDiagnosticError && !firstError)
      firstError = position;
    std::string line = severity == MlirDiagnosticNote ? "  " : "";
    // A remark about a kernel names its sources itself.
    if (position && severity != MlirDiagnosticRemark)
      line += position->file + ":" + std::to_string(position->line) + ":" +
              std::to_string(position->column) + ": ";
    mlirDiagnosticPrint(diagnostic, append, &line);
    if (line.find("see current operation: ") == std::string::npos)
      text += (text.empty() ? "" : "\n") + line;
    for (intptr_t i = 0; i < mlirDiagnosticGetNumNotes(diagnostic); ++i)
      add(mlirDiagnosticGetNote(diagnostic, i));
  }

  std::string text;
  std::optional<Position> firstError;
};

MlirContext createContext() {
  Owned<MlirDialectRegistry, mlirDialectRegistryDestroy> registry(
      mlirDialectRegistryCreate());
  mlirJaggedRegisterAllDialects(registry);
  // A pool of threads would not survive `fork`.
  return mlirContextCreateWithRegistry(registry, /*threadingEnabled=*/false);
}

/// A module in a context of its own, for one thread at a time.
class Module {
public:
  explicit Module(const std::string &text) : context(createContext()) {
    mlirContextAttachDiagnosticHandler(
        context,
        [](MlirDiagnostic diagnostic, void *diagnostics) {
          static_cast<Diagnostics *>(diagnostics)->add(diagnostic);
          return mlirLogicalResultSuccess();
        },
        &diagnostics, nullptr);
    require([&] {
      module.ptr = mlirJaggedParseModule(context, toRef(text)).ptr;
      return !mlirModuleIsNull(module);
    });
  }

  nb::str print(bool locations) {
    Owned<MlirOpPrintingFlags, mlirOpPrintingFlagsDestroy> flags(
        mlirOpPrintingFlagsCreate());
    mlirOpPrintingFlagsEnableDebugInfo(flags, locations, /*prettyForm=*/false);
    std::string text;
    mlirOperationPrintWithFlags(mlirModuleGetOperation(module), flags, append,
                                &text);
    return decode(text);
  }

  nb::str run(const std::string &passes) {
    Owned<MlirPassManager, mlirPassManagerDestroy> manager(
        mlirPassManagerCreate(context));
    require([&] {
      return mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
                 mlirPassManagerGetAsOpPassManager(manager), toRef(passes),
                 append, &diagnostics.text)) &&
             mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(
                 manager, mlirModuleGetOperation(module)));
    });
    return decode(diagnostics.text);
  }

  nb::bytes emitObject(const std::string &entry, MlirJaggedTarget target,
                       const std::string &chip, bool optimize, bool allowTf32) {
    Owned<MlirJaggedCompileOptions, mlirJaggedCompileOptionsDestroy> options(
        mlirJaggedCompileOptionsCreate(toRef(entry), target));
    mlirJaggedCompileOptionsSetChip(options, toRef(chip));
    mlirJaggedCompileOptionsSetOptimize(options, optimize);
    mlirJaggedCompileOptionsSetAllowTf32(options, allowTf32);
    std::string object;
    require([&] {
      return mlirLogicalResultIsSuccess(
          mlirJaggedEmitObject(module, options, append, &object));
    });
    return nb::bytes(object.data(), object.size());
  }

  /// Numbers the arguments, and then the results of each op in turn.
  nb::tuple getDataflow(const std::string &entry) {
    MlirBlock body = getBody(findFunction(entry));
    std::unordered_map<const void *, size_t> numbers;
    nb::list types, ops;
    auto define = [&](MlirValue value) {
      numbers.emplace(value.ptr, numbers.size());
      types.append(toString(mlirValueGetType(value)));
    };
    intptr_t numArguments = mlirBlockGetNumArguments(body);
    for (intptr_t i = 0; i < numArguments; ++i)
      define(mlirBlockGetArgument(body, i));
    for (MlirOperation op = mlirBlockGetFirstOperation(body);
         !mlirOperationIsNull(op); op = mlirOperationGetNextInBlock(op)) {
      nb::list operands;
      for (intptr_t i = 0; i < mlirOperationGetNumOperands(op); ++i)
        operands.append(numbers.at(mlirOperationGetOperand(op, i).ptr));
      for (intptr_t i = 0; i < mlirOperationGetNumResults(op); ++i)
        define(mlirOperationGetResult(op, i));
      ops.append(nb::make_tuple(toString(mlirOperationGetName(op)), operands,
                                getInteger(op),
                                mlirOperationGetNumResults(op)));
    }
    return nb::make_tuple(numArguments, types, ops);
  }

  nb::tuple getSignature(const std::string &entry) {
    MlirType type = getType(findFunction(entry));
    nb::list arguments, results;
    for (intptr_t i = 0; i < mlirFunctionTypeGetNumInputs(type); ++i)
      arguments.append(toString(mlirFunctionTypeGetInput(type, i)));
    for (intptr_t i = 0; i < mlirFunctionTypeGetNumResults(type); ++i)
      results.append(toString(mlirFunctionTypeGetResult(type, i)));
    return nb::make_tuple(arguments, results);
  }

  void keepResults(const std::string &entry,
                   const std::vector<intptr_t> &positions) {
    MlirOperation function = findFunction(entry);
    MlirBlock body = getBody(function);
    MlirOperation terminator = mlirBlockGetTerminator(body);
    std::vector<MlirValue> kept;
    std::vector<MlirType> inputs, results;
    for (intptr_t position : positions) {
      if (position < 0 || position >= mlirOperationGetNumOperands(terminator))
        throw nb::index_error("the function has no such result");
      kept.push_back(mlirOperationGetOperand(terminator, position));
      results.push_back(mlirValueGetType(kept.back()));
    }
    for (intptr_t i = 0; i < mlirBlockGetNumArguments(body); ++i)
      inputs.push_back(mlirValueGetType(mlirBlockGetArgument(body, i)));
    mlirOperationSetOperands(terminator, kept.size(), kept.data());
    mlirOperationSetInherentAttributeByName(
        function, toRef("function_type"),
        mlirTypeAttrGet(mlirFunctionTypeGet(context, inputs.size(),
                                            inputs.data(), results.size(),
                                            results.data())));
  }

  nb::str findShapeError(const std::string &entry,
                         const std::vector<int64_t> &arguments,
                         size_t numSizes) {
    std::vector<int64_t> sizes(numSizes);
    diagnostics = {};
    mlirJaggedComputeResultShapes(findFunction(entry), arguments.size(),
                                  arguments.data(), sizes.size(), sizes.data());
    return decode(diagnostics.text);
  }

private:
  /// Runs `step` without the GIL, and raises its diagnostics if it fails.
  template <typename Step>
  void require(const Step &step) {
    diagnostics = {};
    if (nb::gil_scoped_release release; step())
      return;
    if (const std::optional<Position> &position = diagnostics.firstError)
      raiseError("CompileError", decode(diagnostics.text),
                 decode(position->file), position->line);
    raiseError("CompileError", decode(diagnostics.text));
  }

  MlirOperation findFunction(const std::string &name) {
    Owned<MlirSymbolTable, mlirSymbolTableDestroy> symbols(
        mlirSymbolTableCreate(mlirModuleGetOperation(module)));
    MlirOperation op = mlirSymbolTableLookup(symbols, toRef(name));
    if (mlirOperationIsNull(op) ||
        toString(mlirOperationGetName(op)) != "func.func" ||
        mlirBlockIsNull(getBody(op)))
      raiseError("CompileError",
                 "the module defines no function '" + name + "'");
    return op;
  }

  static MlirBlock getBody(MlirOperation function) {
    return mlirRegionGetFirstBlock(mlirOperationGetRegion(function, 0));
  }

  static MlirType getType(MlirOperation function) {
    return mlirTypeAttrGetValue(
        mlirOperationGetAttributeByName(function, toRef("function_type")));
  }

  /// A constant's value, or a comparison's predicate.
  static nb::object getInteger(MlirOperation op) {
    for (const char *name : {"value", "predicate"}) {
      MlirAttribute value = mlirOperationGetAttributeByName(op, toRef(name));
      if (mlirAttributeIsNull(value))
        continue;
      if (mlirAttributeIsABool(value))
        return nb::bool_(mlirBoolAttrGetValue(value));
      if (mlirAttributeIsAInteger(value))
        return nb::int_(mlirIntegerAttrGetValueInt(value));
    }
    return nb::none();
  }

  Diagnostics diagnostics;
  Owned<MlirContext, mlirContextDestroy> context;
  Owned<MlirModule, mlirModuleDestroy> module;
};

} // namespace

void bindModule(nb::module_ &module) {
  nb::class_<Module>(module, "Module")
      .def(nb::init<const std::string &>())
      .def("print", &Module::print, nb::arg("locations"))
      .def("run", &Module::run)
      .def("emit_object", &Module::emitObject)
      .def("dataflow", &Module::getDataflow)
      .def("signature", &Module::getSignature)
      .def("keep_results", &Module::keepResults)
      .def("find_shape_error", &Module::findShapeError);
}

} // namespace jagged::python
