#include "JaggedDialect-c/Passes.h"

#include "JaggedDialect/Compiler/Registration.h"
#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Transforms/Shapes/Shapes.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::jagged;

void mlirJaggedRegisterAllPasses() { registerJaggedPasses(); }

static size_t countIntegers(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.getRank();
  return isa<PartitionType>(type) ? 2 : type.isIntOrIndex();
}

static LogicalResult computeSizes(Operation *op, ArrayRef<int64_t> integers,
                                  MutableArrayRef<int64_t> sizes) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function || !op->getParentOp())
    return emitError(op->getLoc(), "expected a func.func in a module");
  size_t count =
      llvm::sum_of(llvm::map_range(function.getArgumentTypes(), countIntegers));
  if (count != integers.size())
    return emitError(op->getLoc(), "expected ")
           << count << " sizes and integers, but got " << integers.size();

  SmallVector<SmallVector<int64_t>> arguments;
  for (Type type : function.getArgumentTypes()) {
    arguments.emplace_back(integers.take_front(countIntegers(type)));
    integers = integers.drop_front(arguments.back().size());
  }
  auto shapes = computeResultShapes(function, arguments);
  // The message starts with the position of the check.
  if (!shapes)
    return emitError(UnknownLoc::get(op->getContext()),
                     llvm::toString(shapes.takeError()));
  SmallVector<int64_t> all;
  for (ArrayRef<int64_t> shape : *shapes)
    for (int64_t size : shape)
      all.push_back(ShapedType::isDynamic(size) ? -1 : size);
  if (all.size() != sizes.size())
    return emitError(op->getLoc(), "expected room for ")
           << all.size() << " sizes, but got " << sizes.size();
  llvm::copy(all, sizes.begin());
  return success();
}

MlirLogicalResult mlirJaggedComputeResultShapes(MlirOperation function,
                                                intptr_t numArguments,
                                                const int64_t *arguments,
                                                intptr_t numSizes,
                                                int64_t *sizes) {
  return wrap(computeSizes(unwrap(function), ArrayRef(arguments, numArguments),
                           MutableArrayRef(sizes, numSizes)));
}
