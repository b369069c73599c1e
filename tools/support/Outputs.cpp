#include "Outputs.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ToolOutputFile.h"

#include <csignal>
#include <filesystem>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mlir::jagged {

static bool isDescriptor(const fs::path &path) {
  std::error_code absent;
  return fs::equivalent(path.parent_path(), "/proc/self/fd", absent);
}

/// Follows links, even to a file that is still to be made, but stops at one of
/// this process's descriptors, as `/dev/stdout` is.
static fs::path followLinks(StringRef name) {
  constexpr int kMaxLinks = 40;
  fs::path path = name == "-" ? "/dev/stdout" : name.str();
  std::error_code ignored;
  for (int count = 0; count < kMaxLinks && !isDescriptor(path) &&
                      fs::is_symlink(path, ignored);
       ++count)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

/// A device, a pipe or a file that the shell has opened, which a rename would
/// destroy.
static bool isStream(StringRef name) {
  std::error_code absent;
  fs::path path = followLinks(name);
  return isDescriptor(path) || fs::is_other(path, absent);
}

/// The file that writing to `path` replaces.
static Expected<fs::path> resolve(StringRef path) {
  std::error_code code;
  fs::path target = fs::absolute(followLinks(path), code);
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

Error checkOutputs(ArrayRef<std::string> paths, StringRef source) {
  llvm::StringSet<> targets;
  for (StringRef path : paths) {
    if (path.empty())
      return makeError("expected a path after --output=");
    if (isStream(path))
      continue;
    if (llvm::sys::fs::equivalent(path, source))
      return makeError("the output '{0}' is the input file", path);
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

static std::error_code writeStream(StringRef name, OutputWriter writeContents,
                                   size_t position) {
  fs::path path = followLinks(name);
  int descriptor = -1;
  // Opened anew, a file would not share the shell's position in it.
  if (isDescriptor(path) &&
      llvm::to_integer(path.filename().native(), descriptor)) {
    descriptor = dup(descriptor);
    if (descriptor < 0)
      return llvm::errnoAsErrorCode();
  } else if (std::error_code code =
                 llvm::sys::fs::openFileForWrite(name, descriptor)) {
    return code;
  }
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  return write(writeContents, position, os);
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
  for (auto [position, path] : llvm::enumerate(paths))
    if (isStream(path))
      if (std::error_code code = writeStream(path, writeContents, position))
        return llvm::createFileError(path, code);
  for (int request : {SIGHUP, SIGINT, SIGTERM})
    std::signal(request, SIG_IGN);
  return commit(drafts);
}

} // namespace mlir::jagged
