#include "Nesting.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

constexpr size_t kMaxBrackets = 256;
constexpr size_t kMaxBracketsThroughAliases = 2048;
constexpr size_t kMaxOperators = 1024;

/// The length of the string that `text` starts with, to its quote or line end.
static size_t measureString(StringRef text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n')
    end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

static bool continuesName(char c) {
  return llvm::isAlnum(c) || StringRef("_$.-").contains(c);
}

static bool startsWithOperator(StringRef text) {
  return StringRef("+-*").contains(text.front()) || text.starts_with("mod") ||
         text.starts_with("div");
}

namespace {
/// How deep the text is so far. Knowing no grammar, it may count a little more.
class Nesting {
public:
  /// Takes in the token that `text` starts with, and gives its length.
  size_t scan(StringRef text) {
    constexpr StringLiteral openers = "([{<", closers = ")]}>";
    char first = text.front();
    if (text.starts_with("//"))
      return text.find_first_of("\r\n");
    if (first == '"')
      return measureString(text);
    if (text.starts_with("->") || text.starts_with("<="))
      return 2;
    if (first == '#' || first == '!')
      return scanAlias(text);
    if (size_t kind = openers.find(first); kind != StringRef::npos) {
      open += closers[kind];
      reach(open.size());
    } else if (open.ends_with(first)) {
      open.pop_back();
    } else if (startsWithOperator(text)) {
      ++operators;
    } else if (StringRef(",:=").contains(first)) {
      operators = 0;
    }
    return 1;
  }

  /// The limit that the last token passed, and what that limit counts.
  std::optional<std::pair<size_t, const char *>> findExcess() const {
    if (open.size() > kMaxBrackets)
      return {{kMaxBrackets, "nested brackets"}};
    if (deepest > kMaxBracketsThroughAliases)
      return {{kMaxBracketsThroughAliases, "nested brackets through aliases"}};
    if (operators > kMaxOperators)
      return {{kMaxOperators, "operators in an expression"}};
    return std::nullopt;
  }

private:
  /// A definition is taken to last until its first use, or the next one.
  size_t scanAlias(StringRef text) {
    StringRef rest = text.drop_front().drop_while(continuesName);
    StringRef name = text.drop_back(rest.size());
    if (open.empty() && rest.ltrim().starts_with("=")) {
      aliasDepths[defined = name] = 0;
      return name.size();
    }
    if (name == defined)
      defined = {};
    reach(open.size() + aliasDepths.lookup(name));
    return name.size();
  }

  void reach(size_t depth) {
    deepest = std::max(deepest, depth);
    if (!defined.empty())
      aliasDepths[defined] = std::max(aliasDepths[defined], depth);
  }

  /// The brackets that must yet be closed.
  std::string open;
  size_t deepest = 0;
  /// Each operator makes an affine expression one deeper.
  size_t operators = 0;
  StringRef defined;
  llvm::StringMap<size_t> aliasDepths;
};
} // namespace

llvm::Error jagged::verifyNesting(StringRef text) {
  Nesting nesting;
  for (StringRef rest = text; !rest.empty();) {
    size_t length = nesting.scan(rest);
    if (auto excess = nesting.findExcess())
      return llvm::createStringError(
          "expected at most %zu %s, but line %zu has more", excess->first,
          excess->second, text.drop_back(rest.size()).count('\n') + 1);
    rest = rest.substr(length);
  }
  return llvm::Error::success();
}
