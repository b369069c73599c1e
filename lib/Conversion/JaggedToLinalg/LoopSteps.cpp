// Gives every loop signed bounds and a step of 1. Any other step may be 0, and
// never end the loop, or so large that the counter wraps around.

#include "ExpandOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::jagged;

static void countIterations(scf::ForOp loop) {
  CodeBuilder b(loop.getLoc(), OpBuilder(loop));
  bool isUnsigned = loop.getUnsignedCmp();
  auto isBelow = [&](Value lhs, Value rhs) -> Value {
    using enum arith::CmpIPredicate;
    return arith::CmpIOp::create(b, isUnsigned ? ult : slt, lhs, rhs);
  };
  Value first = loop.getLowerBound(), last = loop.getUpperBound();
  Value step = loop.getStep();
  Type type = step.getType();
  Value zero = b.constant(type, 0), one = b.constant(type, 1);
  Value isValid = isBelow(zero, step);
  RequireOp::create(b, isValid,
                    "'scf.for': expected a step of at least 1, but got {}",
                    b.convert(step, b.getIndexType()));
  // A kernel goes on after a fault.
  step = b.select(isValid, step, one);
  // As unsigned numbers, neither the distance nor the count can overflow.
  Value count = b.add(b.div(b.sub(b.sub(last, first), one), step), one);
  count = b.select(b.both(isValid, isBelow(first, last)), count, zero);
  if (!type.isIndex())
    count = arith::IndexCastUIOp::create(b, b.getIndexType(), count);
  loop.setLowerBound(b.index(0));
  loop.setUpperBound(count);
  loop.setStep(b.index(1));
  loop.setUnsignedCmp(false);

  b.setInsertionPointToStart(loop.getBody());
  Value counter = loop.getInductionVar();
  auto uses = llvm::to_vector(llvm::make_pointer_range(counter.getUses()));
  counter.setType(b.getIndexType());
  Value index = b.add(first, b.mul(b.convert(counter, type), step));
  for (OpOperand *use : uses)
    use->set(index);
}

void jagged::normalizeLoopSteps(func::FuncOp entry) {
  entry.walk([](scf::ForOp loop) {
    if (!isOneInteger(loop.getStep()) || loop.getUnsignedCmp())
      countIterations(loop);
  });
}
