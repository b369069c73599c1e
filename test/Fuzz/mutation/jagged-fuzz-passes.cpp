// Mutates valid IR, and requires each pass to take what the verifier accepts or
// to give a diagnostic. A mutant follows from its number and the seeds, and has
// a process of its own, so that one crash or hang hides no other.

#include "../Parse.h"
#include "Trial.h"

#include "JaggedDialect/Compiler/Registration.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"

#include <filesystem>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::jagged::fuzz;
namespace cl = llvm::cl;
namespace fs = std::filesystem;

/// A child exits with this plus its `Outcome`.
static constexpr int firstStatus = 100;

namespace {
struct Options {
  cl::list<std::string> files{cl::Positional, cl::OneOrMore, cl::desc("SEEDS")};
  cl::opt<unsigned> first{"first", cl::desc("The first mutant")};
  cl::opt<unsigned> count{"mutants", cl::desc("How many"), cl::init(1000)};
  cl::opt<unsigned> seconds{"timeout", cl::desc("A mutant's CPU seconds"),
                            cl::init(20)};
  cl::opt<std::string> failures{"failures", cl::desc("Where to write them"),
                                cl::Required};
};

struct Seeds {
  void add(OwningOpRef<ModuleOp> module) {
    for (auto function : module->getOps<func::FuncOp>()) {
      // The name has to fit in a pass's options.
      if (function.isExternal() || function.getName().contains(' '))
        continue;
      functions.push_back(function);
      function.getBody().walk([&](Operation *op) {
        // The first ops of each kind keep common ones from crowding out others.
        if (!op->hasTrait<OpTrait::IsTerminator>() &&
            uses[op->getName()]++ < 20)
          donors.push_back(op);
      });
    }
    modules.push_back(std::move(module));
  }

  std::vector<OwningOpRef<ModuleOp>> modules;
  std::vector<func::FuncOp> functions;
  std::vector<Operation *> donors;
  DenseMap<OperationName, int> uses;
};
} // namespace

/// A module of `function`, at its end, and of what that refers to.
static OwningOpRef<ModuleOp> extract(func::FuncOp function) {
  llvm::SetVector<Operation *> needed;
  needed.insert(function);
  for (size_t i = 0; i < needed.size(); ++i)
    if (auto uses = SymbolTable::getSymbolUses(needed[i]))
      for (const SymbolTable::SymbolUse &use : *uses)
        if (Operation *symbol = SymbolTable::lookupSymbolIn(
                function->getParentOp(), use.getSymbolRef().getRootReference()))
          needed.insert(symbol);
  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  (*module)->setDiscardableAttrs(
      function->getParentOp()->getDiscardableAttrDictionary());
  for (Operation *op : llvm::reverse(needed))
    module->push_back(op->clone());
  return module;
}

static func::FuncOp getFunction(ModuleOp module) {
  return cast<func::FuncOp>(module.getBody()->back());
}

/// That of `tensor.from_elements` makes a list as long as the type says.
static bool crashesUpstreamVerifier(ModuleOp module) {
  WalkResult result = module.walk([](tensor::FromElementsOp op) -> WalkResult {
    auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    return success(type && llvm::all_of(type.getShape(), [](int64_t size) {
                     return size >= 0 && size < 100;
                   }));
  });
  return result.wasInterrupted();
}

/// Leaves the last program that it has looked at in `path`.
static Outcome tryMutant(const Seeds &seeds, unsigned number,
                         const fs::path &path) {
  Random random(number);
  OwningOpRef<ModuleOp> module = extract(random.pick(seeds.functions));
  auto save = [&](ModuleOp program, OpPrintingFlags flags) {
    std::error_code error;
    llvm::raw_fd_ostream os(path.string(), error);
    program.print(os, flags);
  };
  llvm::errs() << "$ jagged-opt program.mlir\n";
  size_t wanted = random.pick({1, 2, 4, 8, 12}), made = 0;
  for (int tries = 0; made < wanted && tries < 60; ++tries) {
    OwningOpRef<ModuleOp> mutant = module->clone();
    mutate(getFunction(*mutant), seeds.donors, random);
    if (crashesUpstreamVerifier(*mutant) ||
        OperationEquivalence::isEquivalentTo(
            *mutant, *module, OperationEquivalence::IgnoreLocations))
      continue;
    // Only what can be written down counts.
    save(*mutant, OpPrintingFlags().printGenericOpForm());
    mutant =
        parseText((*llvm::MemoryBuffer::getFile(path.string()))->getBuffer(),
                  module->getContext());
    if (!mutant)
      continue;
    module = std::move(mutant);
    ++made;
  }
  if (made == 0)
    return Outcome::NotValid;
  save(*module, {});
  return runTrial(getFunction(*module), random);
}

static std::optional<Outcome> tryInChild(const Seeds &seeds, unsigned number,
                                         const fs::path &folder,
                                         rlim_t seconds) {
  fs::create_directories(folder);
  if (fork() == 0) {
    rlimit time = {seconds, seconds + 5};
    setrlimit(RLIMIT_CPU, &time);
#if !LLVM_ADDRESS_SANITIZER_BUILD
    rlimit memory = {rlim_t{2} << 30, rlim_t{2} << 30};
    setrlimit(RLIMIT_DATA, &memory);
#endif
    if (!std::freopen((folder / "log").c_str(), "w", stderr))
      _exit(EXIT_FAILURE);
    _exit(firstStatus +
          static_cast<int>(tryMutant(seeds, number, folder / "program.mlir")));
  }
  int status = 0;
  if (wait(&status) < 0 || !WIFEXITED(status) ||
      WEXITSTATUS(status) < firstStatus)
    return std::nullopt;
  fs::remove_all(folder);
  return static_cast<Outcome>(WEXITSTATUS(status) - firstStatus);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  jagged::registerJaggedPasses();
  Options options;
  cl::ParseCommandLineOptions(argc, argv);
  DialectRegistry registry;
  jagged::registerJaggedDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});

  Seeds seeds;
  for (const std::string &file : options.files)
    if (auto module = parseSourceFile<ModuleOp>(file, &context))
      seeds.add(std::move(module));
  if (seeds.donors.empty())
    llvm::reportFatalUsageError("expected a seed with a valid function");

  std::map<std::optional<Outcome>, int> tally;
  for (unsigned number :
       llvm::seq<unsigned>(options.first, options.first + options.count)) {
    fs::path folder =
        fs::path(options.failures.getValue()) / std::to_string(number);
    std::optional<Outcome> outcome =
        tryInChild(seeds, number, folder, options.seconds);
    ++tally[outcome];
    if (!outcome)
      llvm::errs() << "mutant " << number << " failed: see " << folder.string()
                   << "\n";
  }
  llvm::outs() << llvm::formatv(
      "mutants of {0} functions: {1} not valid, {2} refused, {3} only "
      "compiled, "
      "{4} also answered a call, {5} failed\n",
      seeds.functions.size(), tally[Outcome::NotValid], tally[Outcome::Refused],
      tally[Outcome::Compiled], tally[Outcome::Answered], tally[std::nullopt]);
  return tally[std::nullopt] > 0;
}
