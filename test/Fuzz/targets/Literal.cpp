// The text of an `--input` is refused, or gives an array that survives being
// printed. The last bytes choose the argument's type.

#include "Target.h"

using namespace mlir;
using namespace mlir::jagged::fuzz;
using namespace mlir::jagged::run;

static std::string print(const Array &array) {
  std::string text;
  llvm::raw_string_ostream os(text);
  printLiteral(array, os);
  return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  FuzzedDataProvider input(data, size);
  auto type = static_cast<ElementType>(
      input.ConsumeIntegralInRange<size_t>(0, getElementTypes().size() - 1));
  Shape declared(input.ConsumeIntegralInRange(0, 4));
  for (int64_t &extent : declared)
    if (extent = consumeMostly(input, ShapedType::kDynamic); extent < 0)
      extent = ShapedType::kDynamic;
  std::string text = input.ConsumeRemainingBytesAsString();

  if (std::optional<Array> shape = parseShape(text))
    require(parseShape(formatType(shape->type, shape->shape)).value().shape ==
                shape->shape,
            "the shape has changed");
  if (!isLiteral(text))
    return 0;
  auto array = llvm::expectedToStdOptional(parseLiteral(text, type, declared));
  if (!array)
    return 0;
  std::string printed = print(*array);
  require(print(llvm::cantFail(parseLiteral(printed, type, declared))) ==
              printed,
          "the array has changed");
  return 0;
}
