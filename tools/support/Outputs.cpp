#include "Outputs.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ToolOutputFile.h"

#include <csignal>
#include <filesystem>

namespace fs = std::filesystem;

namespace mlir::jagged {

/// A device or a pipe, which a rename would destroy.
static bool isStream(StringRef path) {
  std::error_code absent;
  return fs::is_other(path.str(), absent);
}

/// The file that writing to `path` replaces, with links followed.
static Expected<fs::path> resolve(StringRef path) {
  std::error_code code;
  fs::path target = fs::absolute(path.str(), code);
  if (!code)
    target = fs::weakly_canonical(target, code);
  if (code)
    return llvm::createFileError(path, code);
  return target;
}

static std::error_code checkReplaceable(const fs::path &target) {
  using llvm::sys::fs::AccessMode;
  if (llvm::sys::fs::is_directory(target.native()))
    return std::make_error_code(std::errc::is_a_directory);
  if (llvm::sys::fs::exists(target.native()))
    if (std::error_code code =
            llvm::sys::fs::access(target.native(), AccessMode::Write))
      return code;
  return llvm::sys::fs::access((target.parent_path() / ".").native(),
                               AccessMode::Write);
}

Error checkOutputs(ArrayRef<std::string> paths) {
  llvm::StringSet<> targets;
  for (StringRef path : paths) {
    if (path.empty())
      return makeError("expected a path after --output=");
    if (isStream(path))
      continue;
    Expected<fs::path> target = resolve(path);
    if (!target)
      return target.takeError();
    if (std::error_code code = checkReplaceable(*target))
      return llvm::createFileError(path, code);
    if (!targets.insert(target->native()).second)
      return makeError("'{0}' is given for two outputs", path);
  }
  return Error::success();
}

static std::error_code write(OutputWriter writeContents, size_t position,
                             llvm::raw_fd_ostream &os) {
  writeContents(position, os);
  os.close();
  std::error_code code = os.error();
  os.clear_error();
  return code;
}

namespace {
/// Deletes its file, even on a signal, unless that has been renamed.
struct Draft {
  std::unique_ptr<llvm::ToolOutputFile> file;
  fs::path target;
};
} // namespace

static Expected<Draft> writeDraft(StringRef path, OutputWriter writeContents,
                                  size_t position) {
  Expected<fs::path> target = resolve(path);
  if (!target)
    return target.takeError();
  fs::path name =
      target->parent_path() /
      llvm::formatv(".jagged-{0}-{1:x-}", llvm::sys::Process::getProcessId(),
                    llvm::sys::Process::GetRandomNumber())
          .str();
  int descriptor = -1;
  if (std::error_code code = llvm::sys::fs::openFileForWrite(
          name.native(), descriptor, llvm::sys::fs::CD_CreateNew))
    return llvm::createFileError(path, code);
  auto file = std::make_unique<llvm::ToolOutputFile>(name.native(), descriptor);
  std::error_code code = write(writeContents, position, file->os());
  if (auto permissions = llvm::sys::fs::getPermissions(path);
      permissions && !code)
    code = llvm::sys::fs::setPermissions(name.native(), *permissions);
  if (code)
    return llvm::createFileError(path, code);
  return Draft{std::move(file), *target};
}

/// Renames all of `drafts`, or puts back the files that it has replaced.
static Error commit(MutableArrayRef<Draft> drafts) {
  if (drafts.empty())
    return Error::success();
  Draft &draft = drafts.front();
  fs::path name = draft.file->getFilename().str();
  fs::path old = name.native() + ".old";
  std::error_code ignored, code;
  bool isNew = !fs::exists(draft.target, ignored);
  // Unlike a rename, a link leaves the old file in place for its readers.
  fs::create_hard_link(draft.target, old, ignored);
  llvm::scope_exit cleanup([&] { fs::remove(old, ignored); });
  fs::rename(name, draft.target, code);
  if (code)
    return llvm::createFileError(draft.target.native(), code);
  draft.file->keep();
  Error error = commit(drafts.drop_front());
  if (error && isNew)
    fs::remove(draft.target, ignored);
  else if (error)
    fs::rename(old, draft.target, ignored);
  return error;
}

Error writeOutputs(ArrayRef<std::string> paths, OutputWriter writeContents) {
  // A write past `ulimit -f` then fails as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  std::vector<Draft> drafts;
  for (auto [position, path] : llvm::enumerate(paths))
    if (!isStream(path))
      if (Error error = writeDraft(path, writeContents, position)
                            .moveInto(drafts.emplace_back()))
        return error;
  for (auto [position, path] : llvm::enumerate(paths)) {
    if (!isStream(path))
      continue;
    std::error_code code;
    llvm::raw_fd_ostream os(path, code);
    if (!code)
      code = write(writeContents, position, os);
    if (code)
      return llvm::createFileError(path, code);
  }
  for (int request : {SIGHUP, SIGINT, SIGTERM})
    std::signal(request, SIG_IGN);
  return commit(drafts);
}

} // namespace mlir::jagged
