#include "Faults.h"

#include "JaggedDialect/Dialect/Runtime/Runtime.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::jagged;

std::string jagged::blame(Value culprit, const Twine &message) {
  while (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
      culprit.getDefiningOp()))
    culprit = culprit.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(culprit);
  if (!argument || !isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return message.str();
  return ("argument " + Twine(argument.getArgNumber()) + ": " + message).str();
}

void jagged::emitFail(CodeBuilder &b, StringRef message, ValueRange values) {
  Values widened = llvm::map_to_vector(
      values, [&](Value value) { return b.convert(value, b.getI64Type()); });
  rt::FailOp::create(b, message, widened);
}

void jagged::emitFailUnless(CodeBuilder &b, Value condition, StringRef message,
                            ValueRange values) {
  if (!matchPattern(condition, m_One()))
    b.when(b.negate(condition), [&] { emitFail(b, message, values); });
}

void jagged::checkDivisor(CodeBuilder &b, Operation *op,
                          function_ref<Value(Value)> lookup) {
  if (isIntegerDivision(op))
    emitFailUnless(
        b, b.negate(b.eq(lookup(op->getOperand(1)), 0)),
        ("'" + op->getName().getStringRef() + "' op divides by zero").str(),
        {});
}
