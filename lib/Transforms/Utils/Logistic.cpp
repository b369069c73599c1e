#include "JaggedDialect/Transforms/Utils/Logistic.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using matchers::m_Any;
using matchers::m_Val;

static bool testsSignOf(Value condition, Value x) {
  auto test = condition.getDefiningOp<arith::CmpFOp>();
  return test && test.getPredicate() == arith::CmpFPredicate::OGE &&
         test.getLhs() == x && matchPattern(test.getRhs(), m_AnyZeroFloat());
}

Value jagged::matchLogistic(arith::DivFOp op) {
  auto top = op.getLhs().getDefiningOp<arith::SelectOp>();
  if (!top || !matchPattern(top.getTrueValue(), m_OneFloat()))
    return {};
  Value power = top.getFalseValue(), condition, negated, x;
  auto fromPower = m_Op<math::ExpOp>(
      m_Op<arith::SelectOp>(m_Any(&condition), m_Any(&negated), m_Any(&x)));
  auto bottom = op.getRhs().getDefiningOp<arith::AddFOp>();
  bool matches =
      matchPattern(power, fromPower) && testsSignOf(condition, x) &&
      testsSignOf(top.getCondition(), x) &&
      matchPattern(negated, m_Op<arith::NegFOp>(m_Val(x))) && bottom &&
      llvm::is_contained(bottom->getOperands(), power) &&
      matchPattern(bottom->getOperand(bottom.getLhs() == power), m_OneFloat());
  return matches ? x : Value();
}
