#include "ScoreCode.h"

#include "JaggedDialect/Transforms/Utils/Logistic.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;
using arith::FastMathFlags;

unsigned Dependences::get(Value value) {
  auto stage = value.getParentRegion()->getParentOfType<linalg::GenericOp>();
  Operation *root = value.getDefiningOp();
  if (!stage || !root)
    return stage ? Branch : 0;
  if (auto found = known.find(value); found != known.end())
    return found->second;
  unsigned sources = root->getNumRegions() ? Branch : 0;
  root->walk([&](Operation *op) {
    // The last three loops are the held one, the streamed one and the columns.
    if (auto index = dyn_cast<linalg::IndexOp>(op);
        index && index.getDim() + 3 >= stage.getNumLoops())
      sources |= Column >> (stage.getNumLoops() - 1 - index.getDim());
    if (auto load = dyn_cast<memref::LoadOp>(op))
      sources |=
          load.getMemRef().getDefiningOp<memref::AllocaOp>() ? Sums : Memory;
    for (Value operand : op->getOperands())
      sources |= get(operand);
  });
  return known[value] = sources;
}

bool Dependences::isTokenLookup(Operation &op) {
  if (!op.getNumRegions() || op.getNumResults() != 1)
    return false;
  Value result = op.getResult(0);
  return has(result, Memory) && !has(result, Column | Sums) &&
         !(has(result, Held) && has(result, Streamed));
}

bool Dependences::isBranchOfScoreCode(Operation &op) {
  return op.getNumRegions() && !isTokenLookup(op) &&
         (!op.getNumResults() || !has(op.getResult(0), Column));
}

static Block &getBody(const Stage &stage) {
  return stage.op->getRegion(0).front();
}

SmallVector<const Stage *> cuda::getScoreStages(const Attention &attention) {
  SmallVector<const Stage *> stages = {attention.logits, attention.peak};
  llvm::erase(stages, nullptr);
  for (const Attention::Sum *sum : attention.getWeighted())
    stages.push_back(sum->stage);
  return stages;
}

bool cuda::hasLongIndexCode(const Attention &attention) {
  constexpr int64_t kMostOps = 12;
  Dependences dependences;
  auto isIndexCode = [&](Operation &op) {
    return llvm::any_of(op.getResults(), [&](Value result) {
      return result.getType().isIntOrIndex() &&
             dependences.has(result, Dependences::Held) &&
             dependences.has(result, Dependences::Streamed) &&
             !dependences.has(result, Dependences::Sums);
    });
  };
  return llvm::any_of(getScoreStages(attention), [&](const Stage *stage) {
    return llvm::count_if(getBody(*stage), isIndexCode) > kMostOps;
  });
}

static void loadInputs(const Stage &stage) {
  linalg::GenericOp op = stage.op;
  CodeBuilder b(op.getLoc(), OpBuilder::atBlockBegin(op.getBody()));
  for (OpOperand *input : op.getDpsInputOperands()) {
    BlockArgument element = op.getMatchingBlockArgument(input);
    if (element.use_empty())
      continue;
    Values indices;
    for (AffineExpr axis : op.getMatchingIndexingMap(input).getResults())
      indices.push_back(
          linalg::IndexOp::create(b, cast<AffineDimExpr>(axis).getPosition()));
    element.replaceAllUsesWith(
        memref::LoadOp::create(b, input->get(), indices));
  }
}

/// A maximum finds its own score again by equality, in the kernels of its
/// derivative. Both sides of that need the same bits.
static bool needsExactScores(const Attention &attention) {
  using enum arith::CmpFPredicate;
  Dependences dependences;
  bool compares = false;
  attention.kernel.op->walk([&](arith::CmpFOp op) {
    compares |= llvm::is_contained({OEQ, ONE, UEQ, UNE}, op.getPredicate()) &&
                dependences.has(op, Dependences::Sums) &&
                !matchPattern(op.getRhs(), m_Constant());
  });
  return compares || (attention.peak && !attention.logits);
}

/// Keeps the logits in `f32`, and has their readers round them.
static void widenLogits(const Stage &logits) {
  auto rounding = logits.getValue().getDefiningOp<arith::TruncFOp>();
  if (!rounding || !rounding.getIn().getType().isF32())
    return;
  Type wide = rounding.getIn().getType();
  Value buffer = logits.getOutput();
  buffer.setType(cast<MemRefType>(buffer.getType()).clone(wide));
  getBody(logits).getArguments().back().setType(wide);
  getBody(logits).getTerminator()->setOperand(0, rounding.getIn());
  for (Operation *user : buffer.getUsers()) {
    if (auto load = dyn_cast<memref::LoadOp>(user)) {
      CodeBuilder b(load.getLoc(), OpBuilder(load->getNextNode()));
      load.getResult().setType(wide);
      auto rounded = arith::TruncFOp::create(b, rounding.getType(), load);
      load.getResult().replaceAllUsesExcept(rounded, rounded);
    }
  }
}

/// `value` before it was rounded and widened again, if it was.
static Value skipRounding(Value value) {
  auto widen = value.getDefiningOp<arith::ExtFOp>();
  auto round = widen ? widen.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  return round && round.getIn().getType() == value.getType() ? round.getIn()
                                                             : value;
}

static Value invert(CodeBuilder &b, Value divisor) {
  return arith::DivFOp::create(b, b.constant(divisor.getType(), 1), divisor,
                               FastMathFlags::afn);
}

/// Two special functions for each score take twice as long as its products.
/// `tanh` alone does, but its error is absolute. That is good enough where the
/// result gates `x`, as in SiLU.
static Value relaxLogistic(CodeBuilder &b, Value x) {
  if (llvm::none_of(x.getUsers(), llvm::IsaPred<arith::MulFOp>)) {
    Value power =
        math::ExpOp::create(b, arith::NegFOp::create(b, x), FastMathFlags::afn);
    return invert(b, b.add(power, b.constant(x.getType(), 1)));
  }
  Value half = arith::ConstantOp::create(b, b.getF32FloatAttr(0.5F));
  Value tanh = math::TanhOp::create(b, arith::MulFOp::create(b, x, half),
                                    FastMathFlags::afn);
  return math::FmaOp::create(b, tanh, half, half);
}

/// Code that does not depend on a score stays exact, as it may end in an index.
/// So do subtractions, as a logit has to cancel with the peak that it equals.
static void relax(const Stage &stage, Dependences &dependences) {
  for (Operation &op : getBody(stage).without_terminator()) {
    if (op.getNumResults() != 1 || !op.getResult(0).getType().isF32() ||
        !dependences.has(op.getResult(0), Dependences::Sums))
      continue;
    CodeBuilder b(op.getLoc(), OpBuilder(&op));
    Value result = op.getResult(0);
    Value relaxed =
        llvm::TypeSwitch<Operation *, Value>(&op)
            .Case([&](arith::ExtFOp) { return skipRounding(result); })
            .Case([&](arith::DivFOp divide) -> Value {
              if (Value x = matchLogistic(divide))
                return relaxLogistic(b, x);
              return arith::MulFOp::create(b, divide.getLhs(),
                                           invert(b, divide.getRhs()),
                                           FastMathFlags::contract);
            })
            .Case<arith::AddFOp, arith::MulFOp>([&](auto own) {
              own.setFastmath(FastMathFlags::contract | FastMathFlags::nsz);
              return result;
            })
            .Case<math::ExpOp, math::TanhOp>([&](auto own) {
              own.setFastmath(FastMathFlags::afn);
              return result;
            })
            .Default(result);
    if (relaxed != result)
      result.replaceAllUsesWith(relaxed);
  }
}

/// If an operand of a product is a stored element times a scale for its token,
/// makes it the element and returns the scale.
static Value takeScale(OpOperand &factor, Dependences &dependences) {
  auto isStored = [&](Value value) {
    if (auto widen = value.getDefiningOp<arith::ExtFOp>())
      value = widen.getIn();
    return value.getDefiningOp<memref::LoadOp>() &&
           dependences.has(value, Dependences::Column);
  };
  Operation *op = skipRounding(factor.get()).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return {};
  Value element = op->getOperand(0), scale = op->getOperand(1);
  if (isa<arith::MulFOp>(op) && !isStored(element))
    std::swap(element, scale);
  if (!isStored(element) ||
      dependences.has(scale, Dependences::Column | Dependences::Branch))
    return {};
  factor.set(element);
  CodeBuilder b(op->getLoc(), OpBuilder(op));
  return isa<arith::DivFOp>(op) ? invert(b, scale) : scale;
}

/// All stages have the same loops, so the code of one means the same in
/// another.
static Value copyCode(CodeBuilder &b, Value value, IRMapping &copies) {
  Operation *op = value.getDefiningOp();
  if (!op || !isa<linalg::GenericOp>(op->getParentOp()))
    return value;
  if (!copies.contains(value)) {
    for (Value operand : op->getOperands())
      copyCode(b, operand, copies);
    b.clone(*op, copies);
  }
  return copies.lookup(value);
}

static void moveScales(const Attention &attention, Dependences &dependences) {
  for (const Attention::Sum &sum : attention.sums) {
    Operation *product = sum.stage->getValue().getDefiningOp();
    CodeBuilder b(product->getLoc(), OpBuilder(product));
    if (Value scale = takeScale(product->getOpOperand(1), dependences))
      product->setOperand(
          0, arith::MulFOp::create(b, product->getOperand(0), scale));
  }
  for (const Attention::Score &score : attention.scores) {
    Operation *product = score.stage->getValue().getDefiningOp();
    for (OpOperand &factor : product->getOpOperands()) {
      Value scale = takeScale(factor, dependences);
      for (Operation *user : score.stage->getOutput().getUsers()) {
        if (!scale || !isa<memref::LoadOp>(user))
          continue;
        CodeBuilder b(user->getLoc(), OpBuilder(user->getNextNode()));
        IRMapping copies;
        Value raw = user->getResult(0);
        auto scaled = arith::MulFOp::create(b, raw, copyCode(b, scale, copies));
        raw.replaceAllUsesExcept(scaled, scaled);
      }
    }
  }
}

void cuda::relaxScoreCode(const Kernel &kernel) {
  llvm::for_each(kernel.stages, loadInputs);
  Attention attention(kernel);
  if (needsExactScores(attention))
    return;
  if (attention.logits)
    widenLogits(*attention.logits);
  Dependences ofFactors, ofScores;
  moveScales(attention, ofFactors);
  for (const Stage &stage : kernel.stages)
    if (stage.getOutput().getDefiningOp<memref::AllocaOp>() ||
        isa<BFloat16Type, Float16Type>(stage.getElementType()))
      relax(stage, ofScores);
}

/// The forms that flush subnormal numbers need no code to scale them.
static Value approximate(CodeBuilder &b, Operation *op) {
  Value x = op->getOperands().back();
  auto call = [&](StringRef name, Value argument) {
    return LLVM::CallIntrinsicOp::create(
               b, x.getType(), b.getStringAttr(name), argument,
               b.getAttr<LLVM::FastmathFlagsAttr>(LLVM::FastmathFlags::afn))
        .getResult(0);
  };
  if (isa<math::TanhOp>(op))
    return call("llvm.tanh", x);
  if (isa<math::ExpOp>(op)) {
    Value log2e = arith::ConstantOp::create(
        b, b.getF32FloatAttr(std::numbers::log2e_v<float>));
    return call("llvm.nvvm.ex2.approx.ftz", arith::MulFOp::create(b, x, log2e));
  }
  if (isa<arith::DivFOp>(op) && matchPattern(op->getOperand(0), m_OneFloat()))
    return NVVM::RcpApproxFtzF32Op::create(b, x.getType(), x);
  return {};
}

void cuda::useApproximateInstructions(Operation *root) {
  root->walk([](arith::ArithFastMathInterface op) {
    arith::FastMathFlagsAttr flags = op.getFastMathFlagsAttr();
    if (!flags || !bitEnumContainsAny(flags.getValue(), FastMathFlags::afn) ||
        !op->getResult(0).getType().isF32())
      return;
    CodeBuilder b(op.getLoc(), OpBuilder(op));
    if (Value result = approximate(b, op)) {
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
    }
  });
}
