// Which instructions a product gets.

#include "TileFactor.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

void cuda::lowerProduct(CodeBuilder &b, const Kernel &kernel, Target &target) {
  Product product(kernel);
  Type element = TileFactor::findElementType(product, target.allowTf32);
  if (!element || !target.hasMma)
    return lowerFmaProduct(b, kernel, target.tables);
  if (target.hasWgmma &&
      TileFactor(kernel, product, /*isLhs=*/true, element).canFetch() &&
      TileFactor(kernel, product, /*isLhs=*/false, element).canFetch())
    return lowerWgmmaProduct(b, kernel, target.tables, element);
  lowerMmaProduct(b, kernel, target.tables, element);
}
