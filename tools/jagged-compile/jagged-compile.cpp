// Compiles one function of a file to a shared library and its C header.

#include "Header.h"
#include "Linker.h"
#include "Outputs.h"
#include "SharedOptions.h"
#include "SourceFile.h"

#include "JaggedDialect/Compiler/Compiler.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::jagged;

static cl::OptionEnumValue listLevel(CpuLevel level, StringRef description) {
  return clEnumValN(level, stringifyCpuLevel(level), description);
}

namespace {
struct Options : SharedOptions {
  cl::opt<std::string> name{
      "name", cl::desc("Export jagged_entry_<name> (default: the function's)"),
      cl::value_desc("name"), cl::cat(category)};
  cl::opt<Target> target{
      "target", cl::desc("Where the library runs (default: cpu)"),
      cl::values(clEnumValN(Target::Cpu, "cpu", "An x86-64 CPU"),
                 clEnumValN(Target::Cuda, "cuda", "An NVIDIA GPU")),
      cl::init(Target::Cpu), cl::cat(category)};
  cl::opt<CpuLevel> cpu{
      "cpu",
      cl::desc("The oldest CPU to run on (default: native; for cuda, x86-64)"),
      cl::values(listLevel(CpuLevel::V1, "SSE2"),
                 listLevel(CpuLevel::V2, "SSE4.2"),
                 listLevel(CpuLevel::V3, "AVX2 and FMA"),
                 listLevel(CpuLevel::V4, "AVX-512"),
                 clEnumValN(getHostCpuLevel(), "native",
                            "The highest of these that this machine has")),
      cl::init(getHostCpuLevel()), cl::cat(category)};
  cl::opt<std::string> chip{
      "chip", cl::desc("The GPU to compile for (default: sm_80)"),
      cl::value_desc("sm_80|sm_90a"), cl::init("sm_80"), cl::cat(category)};
  cl::opt<std::string> library{"o", cl::Required, cl::desc("The library"),
                               cl::value_desc("libf.so"), cl::cat(category)};
  cl::opt<std::string> header{
      "header", cl::desc("The header (default: the library's path, with .h)"),
      cl::value_desc("libf.h"), cl::cat(category)};
  cl::opt<std::string> linker{
      "linker", cl::desc("The C compiler that links (default: cc)"),
      cl::value_desc("program"), cl::init("cc"), cl::cat(category)};
};
} // namespace

/// The paths of the library and of the header.
static Expected<std::array<std::string, 2>> getOutputs(const Options &options) {
  if (options.library.empty() || options.library == "-")
    return makeError("expected the library's path after -o");
  SmallString<128> header(options.header);
  if (header.empty()) {
    header = options.library;
    llvm::sys::path::replace_extension(header, "h");
  }
  std::array<std::string, 2> paths = {options.library, std::string(header)};
  if (Error error = checkOutputs(paths, options.file))
    return error;
  return paths;
}

/// Gives `function` a name that another symbol may have had.
static LogicalResult rename(func::FuncOp function, StringRef name) {
  SymbolTable symbols(function->getParentOp());
  Operation *owner = symbols.lookup(name);
  if (owner == function)
    return success();
  if (owner && failed(symbols.renameToUnique(owner, {})))
    return failure();
  return symbols.rename(function, name);
}

static Error compileFunction(func::FuncOp function, const Options &options,
                             StringRef linker, ArrayRef<std::string> paths) {
  CompileOptions compilation;
  compilation.entry = escapeForC(
      options.name.empty() ? function.getName() : StringRef(options.name));
  compilation.target = options.target;
  compilation.chip = options.chip;
  compilation.allowTf32 = options.allowTf32;
  // A GPU's host code gains nothing from vector instructions.
  compilation.cpu =
      options.target == Target::Cpu || options.cpu.getNumOccurrences()
          ? options.cpu.getValue()
          : CpuLevel::V1;
  if (failed(rename(function, compilation.entry)))
    return makeError("cannot give the function the name '{0}'",
                     compilation.entry);

  FailureOr<std::string> object =
      emitObject(function->getParentOfType<ModuleOp>(), compilation);
  if (failed(object))
    return llvm::make_error<DiagnosedError>();
  auto library = linkSharedLibrary(linker, *object,
                                   llvm::sys::path::filename(options.library));
  if (!library)
    return library.takeError();
  return writeOutputs(paths, [&](size_t position, raw_ostream &os) {
    if (position == 0)
      os << (*library)->getBuffer();
    else
      writeHeader(function.getFunctionType(), compilation, os);
  });
}

static Error compileFile(const Options &options) {
  if (options.target == Target::Cpu && options.chip.getNumOccurrences())
    return makeError("--chip={0} needs --target=cuda", options.chip.getValue());
  auto paths = getOutputs(options);
  if (!paths)
    return paths.takeError();
  Expected<std::string> linker = findLinker(options.linker);
  if (!linker)
    return linker.takeError();
  return withEntry(options.file, options.entry, [&](func::FuncOp function) {
    return compileFunction(function, options, *linker, *paths);
  });
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  exitWhenOutOfMemory("jagged-compile");
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(
      argc, argv, "Compiles a function of jagged IR to a shared library\n");
  return report("jagged-compile", compileFile(options));
}
