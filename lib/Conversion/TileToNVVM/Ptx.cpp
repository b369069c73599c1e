#include "Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::tile;

static std::string getConstraint(Type type) {
  return type.isF32()         ? "f"
         : type.isInteger(1)  ? "b"
         : type.isInteger(32) ? "r"
                              : "l";
}

/// `text` numbers the results, then the `updated` registers from which they
/// start, if they do, and then the inputs.
static Values emit(CodeBuilder &b, const Twine &text, TypeRange results,
                   ValueRange updated, ValueRange inputs) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back("=" + getConstraint(type));
  for (size_t i = 0; i < updated.size(); ++i)
    constraints.push_back(std::to_string(i));
  for (Type type : inputs.getTypes())
    constraints.push_back(getConstraint(type));
  constraints.push_back("~{memory}");

  SmallVector<Type> types(results);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  Values operands(updated);
  llvm::append_range(operands, inputs);
  auto op = LLVM::InlineAsmOp::create(
      b, types, operands, text.str(), llvm::join(constraints, ","),
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  if (results.size() <= 1)
    return op->getResults();
  return llvm::map_to_vector(
      llvm::seq<int64_t>(results.size()), [&](int64_t i) -> Value {
        return LLVM::ExtractValueOp::create(b, op.getRes(), i);
      });
}

static void emit(CodeBuilder &b, const Twine &text, ValueRange inputs) {
  emit(b, text, {}, {}, inputs);
}

Value ptx::pin(CodeBuilder &b, Value word) {
  return emit(b, "mov.b32 $0, $1;", word.getType(), {}, word)[0];
}

void ptx::initBarrier(CodeBuilder &b, Value barrier, int64_t arrivals) {
  emit(b, "mbarrier.init.shared::cta.b64 [$0], " + Twine(arrivals) + ";",
       barrier);
}

void ptx::arrive(CodeBuilder &b, Value barrier, int64_t bytes) {
  if (bytes == 0)
    return emit(b, "mbarrier.arrive.shared::cta.b64 _, [$0];", barrier);
  emit(b,
       "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " + Twine(bytes) +
           ";",
       barrier);
}

Value ptx::tryWait(CodeBuilder &b, Value barrier, Value parity) {
  return emit(b, "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;",
              b.getI1Type(), {}, {barrier, parity})[0];
}

void ptx::loadBox(CodeBuilder &b, Value panel, Value map,
                  ValueRange coordinates, Value barrier) {
  Values inputs = {panel, map, barrier};
  llvm::append_range(inputs, coordinates);
  emit(b,
       "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::"
       "bytes [$0], [$1, {$3, $4, $5, $6}], [$2];",
       inputs);
}

Values ptx::fenceProducts(CodeBuilder &b, ValueRange registers) {
  return emit(b, "wgmma.fence.sync.aligned;", registers.getTypes(), registers,
              {});
}

/// Such as "$4", or "{$4, $5}" for more than one.
static std::string listOperands(size_t first, size_t count) {
  std::string list = llvm::join(
      llvm::map_range(llvm::seq(first, first + count),
                      [](size_t i) { return "$" + std::to_string(i); }),
      ", ");
  return count == 1 ? list : "{" + list + "}";
}

Values ptx::startProduct(CodeBuilder &b, Type element, const Slice &lhs,
                         const Slice &rhs, size_t numSums, ValueRange sums) {
  size_t firstInput = numSums + sums.size(), numWords = lhs.words.size();
  // The ones say to negate neither factor.
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, {4}, {5}, "
      "1, 1, {6}{7};",
      2 * numSums, element.isBF16() ? "bf16" : "f16", listOperands(0, numSums),
      listOperands(firstInput, numWords),
      listOperands(firstInput + numWords, 1), sums.empty() ? 0 : 1,
      numWords > 1   ? ""
      : lhs.isKMajor ? "0, "
                     : "1, ",
      rhs.isKMajor ? 0 : 1);
  Values inputs = lhs.words;
  inputs.append(rhs.words);
  return emit(b, text, SmallVector<Type>(numSums, b.getF32Type()), sums,
              inputs);
}

void ptx::commitProducts(CodeBuilder &b) {
  emit(b, "wgmma.commit_group.sync.aligned;", {});
}

Values ptx::awaitProducts(CodeBuilder &b, int64_t pending, ValueRange sums) {
  return emit(b, "wgmma.wait_group.sync.aligned " + Twine(pending) + ";",
              sums.getTypes(), sums, {});
}
