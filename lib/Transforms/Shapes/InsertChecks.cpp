// --jagged-insert-checks.
//
// Conditions are stated in resolved sizes, so a check keeps no tensor alive and
// doesn't depend on a type that a later fold may make static.

#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Dialect/Jagged/SizeResolver.h"
#include "JaggedDialect/Transforms/Passes.h"
#include "JaggedDialect/Transforms/Shapes/Shapes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "SizeFacts.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_INSERTCHECKSPASS
#include "JaggedDialect/Transforms/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;
using arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Conditions as IR
//===----------------------------------------------------------------------===//

static Value buildIndex(OpBuilder &b, Location loc, const Size &size) {
  return getValueOrCreateConstantIndexOp(b, loc, size.materialize(b, loc));
}

static void buildRequire(OpBuilder &b, Location loc,
                         const SizeCondition &condition) {
  SmallVector<std::pair<Size, Value>, 0> built;
  auto build = [&](const Size &size) {
    for (const auto &[known, value] : built)
      if (known == size)
        return value;
    return built.emplace_back(size, buildIndex(b, loc, size)).second;
  };
  auto compare = [&](const Size &lhs, CmpIPredicate predicate,
                     const Size &rhs) -> Value {
    Value left = build(lhs);
    return arith::CmpIOp::create(b, loc, predicate, left, build(rhs));
  };
  Value holds =
      compare(condition.lhs,
              condition.relation == SizeCondition::Equal ? CmpIPredicate::eq
                                                         : CmpIPredicate::sge,
              condition.rhs);
  if (!condition.uses.getConstant())
    holds = arith::OrIOp::create(
        b, loc, holds, compare(condition.uses, CmpIPredicate::slt, 1));
  RequireOp::create(b, loc, holds, condition.message,
                    llvm::map_to_vector(condition.values, build));
}

/// The inverse of `buildRequire`, which also reads users' own comparisons.
static std::optional<SizeCondition> matchCondition(Value holds) {
  if (auto either = holds.getDefiningOp<arith::OrIOp>()) {
    auto unused = either.getRhs().getDefiningOp<arith::CmpIOp>();
    std::optional<SizeCondition> condition = matchCondition(either.getLhs());
    if (!condition || condition->uses != 1 || !unused ||
        unused.getPredicate() != CmpIPredicate::slt ||
        !unused.getLhs().getType().isIndex() ||
        !matchPattern(unused.getRhs(), m_One()))
      return std::nullopt;
    condition->uses = Size::of(unused.getLhs());
    return condition;
  }
  auto compare = holds.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isIndex())
    return std::nullopt;
  Size lhs = Size::of(compare.getLhs()), rhs = Size::of(compare.getRhs());
  switch (compare.getPredicate()) {
  case CmpIPredicate::eq:
    return SizeCondition{lhs, SizeCondition::Equal, rhs};
  case CmpIPredicate::sge:
    return SizeCondition{lhs, SizeCondition::AtLeast, rhs};
  case CmpIPredicate::sle:
    return SizeCondition{rhs, SizeCondition::AtLeast, lhs};
  default:
    return std::nullopt;
  }
}

//===----------------------------------------------------------------------===//
// Sizes that all rows share
//===----------------------------------------------------------------------===//

namespace {
/// Computes values of a body in front of its `jagged.map_rows`.
class Hoister {
public:
  Hoister(MapRowsOp map, SizeResolver &resolver)
      : map(map), resolver(resolver) {}

  bool isUniform(const Size &size) {
    return !resolver.resolve(size).hasLeaf([&](SizeLeaf leaf) {
      return isInside(leaf.value) &&
             (leaf.axis != SizeLeaf::kScalar || !hasUniformDefiner(leaf.value));
    });
  }
  /// `leaf` must be resolved and uniform.
  Size hoist(SizeLeaf leaf) {
    return isInside(leaf.value) ? Size::of(cloneDefiner(leaf.value))
                                : Size::of(leaf);
  }

private:
  bool isInside(Value value) {
    return map.getRegion().isAncestor(value.getParentRegion());
  }
  bool hasUniformDefiner(Value scalar);
  Value cloneDefiner(Value scalar);

  MapRowsOp map;
  SizeResolver &resolver;
  DenseMap<Value, bool> uniform;
  IRMapping hoisted;
};
} // namespace

bool Hoister::hasUniformDefiner(Value scalar) {
  if (auto known = uniform.find(scalar); known != uniform.end())
    return known->second;
  Operation *op = scalar.getDefiningOp();
  bool result =
      isa_and_nonnull<arith::ArithDialect>(op ? op->getDialect() : nullptr) &&
      isPure(op) && llvm::all_of(op->getOperands(), [&](Value value) {
        if (value.getType().isIndex())
          return isUniform(Size::of(value));
        return !isInside(value) || hasUniformDefiner(value);
      });
  return uniform[scalar] = result;
}

Value Hoister::cloneDefiner(Value scalar) {
  if (Value known = hoisted.lookupOrNull(scalar))
    return known;
  OpBuilder b(map);
  Operation *op = scalar.getDefiningOp();
  for (Value operand : op->getOperands()) {
    if (!isInside(operand))
      continue;
    if (!operand.getType().isIndex()) {
      cloneDefiner(operand);
      continue;
    }
    Size size =
        resolver.resolve(SizeLeaf{operand}).substitute([&](SizeLeaf leaf) {
          return hoist(leaf);
        });
    hoisted.map(operand, buildIndex(b, op->getLoc(), size));
  }
  b.clone(*op, hoisted);
  return hoisted.lookup(scalar);
}

//===----------------------------------------------------------------------===//
// Checking a function
//===----------------------------------------------------------------------===//

/// The body must yield the shapes that `map` declares.
static ShapeRule getYieldRule(MapRowsOp map) {
  ShapeRule rule;
  for (auto [i, part, result, whole] :
       llvm::enumerate(map.getYieldedValues(), map.getRowResults(),
                       getShapeRule(map).value().results)) {
    Shape expected = whole.shape;
    if (result.kind == RowKind::Over)
      expected[0] = getRowLength(map, result.partition).value();
    else if (result.kind == RowKind::PerRow)
      expected.erase(expected.begin());
    for (int64_t axis : llvm::seq(std::ssize(expected)))
      rule.requireAxis(part, axis, "value " + Twine(i), expected[axis],
                       result.kind == RowKind::Over && axis == 0
                           ? "the row's length"
                           : "the result's size");
  }
  return rule;
}

/// Turns `min(n, cap) >= 0` into a condition on each operand, so that the one
/// on `cap` need not be checked for every row.
static SmallVector<SizeCondition, 0>
splitMinimum(const SizeCondition &condition) {
  ArrayRef<Size::Multiple> multiples = condition.lhs.getMultiples();
  if (condition.relation != SizeCondition::AtLeast || multiples.empty())
    return {condition};
  const SizeTerm &term = multiples.front().term;
  if (term.kind != SizeTerm::Min || condition.lhs != Size(term))
    return {condition};
  SmallVector<SizeCondition, 0> parts;
  for (const Size &operand : {*term.lhs, *term.rhs}) {
    SizeCondition part = condition;
    part.lhs = operand;
    llvm::replace(part.values, condition.lhs, operand);
    llvm::append_range(parts, splitMinimum(part));
  }
  return parts;
}

/// A body sees a row's length only as the size of an input. This adds an input
/// that is never read for each result that has no other over its partition.
static void addLengthInputs(MapRowsOp map, SmallVectorImpl<Value> &added) {
  OpBuilder b(map);
  Location loc = map.getLoc();
  for (Value partition : SmallVector<Value>(map.getResultPartitions())) {
    if (getRowLength(map, partition))
      continue;
    OpFoldResult extent = ExtentOp::create(b, loc, partition).getResult();
    RowInput input{tensor::EmptyOp::create(b, loc, extent, b.getI1Type()),
                   partition};
    SmallVector<int32_t> kinds(map.getInputKinds());
    kinds.push_back(static_cast<int32_t>(RowKind::Over));
    map.setInputKinds(kinds);
    map.getInputsMutable().append(input.value);
    map.getInputPartitionsMutable().append(partition);
    added.push_back(map.getBody()->addArgument(input.getRowType(), loc));
  }
}

/// Undoes `addLengthInputs` for one input. Only inputs that it added follow.
static void eraseLengthInput(BlockArgument row) {
  auto map = cast<MapRowsOp>(row.getOwner()->getParentOp());
  unsigned input = row.getArgNumber() - 1;
  size_t following = map.getInputs().size() - input - 1;
  Operation *empty = map.getInputs()[input].getDefiningOp();
  Operation *extent = empty->getOperand(0).getDefiningOp();
  map.getInputPartitionsMutable().erase(map.getInputPartitions().size() -
                                        following - 1);
  map.getInputsMutable().erase(input);
  map.setInputKinds(map.getInputKinds().drop_back());
  map.getBody()->eraseArgument(row.getArgNumber());
  empty->erase();
  extent->erase();
}

/// A static size where only the data decides is checked by making it the hint.
template <typename OpTy>
static void hintStaticTotal(OpTy op, ValueRange values) {
  for (Value tensor : values) {
    std::optional<int64_t> total = Size::dim(tensor, 0).getConstant();
    if (!total || op.getTotal())
      continue;
    OpBuilder b(op);
    op.getTotalMutable().assign(buildIndex(b, op.getLoc(), *total));
  }
}

namespace {
class CheckInserter {
public:
  void checkFunction(func::FuncOp function);

private:
  /// The `jagged.map_rows` whose body is the block being checked.
  struct Enclosing {
    MapRowsOp map;
    SizeFacts &facts;
    Hoister hoister;
  };

  void checkRegions(Operation *op, const SizeFacts *outer);
  void checkBody(MapRowsOp map, SizeFacts &outer);
  void checkBlock(Block &block, SizeFacts &facts, Enclosing *enclosing);
  void dropNeedlessOverflowChecks(ShapeRule &rule, const SizeFacts &facts);
  void check(Operation *op, SizeCondition condition, SizeFacts &facts,
             Enclosing *enclosing);
  SizeCondition resolve(const SizeCondition &condition) {
    return condition.substitute(
        [&](SizeLeaf leaf) { return resolver.resolve(leaf); });
  }

  SizeResolver resolver;
};
} // namespace

void CheckInserter::checkFunction(func::FuncOp function) {
  SmallVector<Value> lengthInputs;
  function.walk([&](Operation *op) {
    if (auto map = dyn_cast<MapRowsOp>(op))
      addLengthInputs(map, lengthInputs);
    else if (auto select = dyn_cast<IndexSelectOp>(op))
      hintStaticTotal(select, select.getResult());
    else if (auto permute = dyn_cast<PermuteOp>(op))
      hintStaticTotal(permute, permute.getResultValues());
  });
  checkRegions(function, nullptr);
  for (Value row : lengthInputs)
    if (row.use_empty())
      eraseLengthInput(cast<BlockArgument>(row));
}

void CheckInserter::checkRegions(Operation *op, const SizeFacts *outer) {
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      SizeFacts facts(outer);
      checkBlock(block, facts, nullptr);
    }
  }
}

void CheckInserter::checkBody(MapRowsOp map, SizeFacts &outer) {
  SizeFacts facts(&outer);
  auto assumeAtLeast = [&](const Size &lhs, const Size &rhs) {
    facts.assume(resolve({lhs, SizeCondition::AtLeast, rhs}));
  };
  Size row = Size::of(map.getRowIndex());
  assumeAtLeast(row, 0);
  assumeAtLeast(Size::numRows(map.getRows()) - 1, row);
  for (Value partition : map.getInputPartitions())
    assumeAtLeast(Size::extent(partition),
                  getRowLength(map, partition).value());
  Enclosing enclosing{map, outer, Hoister(map, resolver)};
  checkBlock(*map.getBody(), facts, &enclosing);
}

void CheckInserter::checkBlock(Block &block, SizeFacts &facts,
                               Enclosing *enclosing) {
  for (Operation &op : block) {
    std::optional<ShapeRule> rule =
        isa<YieldOp>(op) ? getYieldRule(enclosing->map) : getShapeRule(&op);
    if (rule && isa<tensor::ExpandShapeOp>(op))
      dropNeedlessOverflowChecks(*rule, facts);
    if (rule)
      for (const SizeCondition &condition : rule->conditions)
        for (const SizeCondition &part : splitMinimum(resolve(condition)))
          check(&op, part, facts, enclosing);

    if (auto require = dyn_cast<RequireOp>(op)) {
      if (auto condition = matchCondition(require.getCondition()))
        facts.assume(resolve(*condition));
    } else if (auto map = dyn_cast<MapRowsOp>(op)) {
      checkBody(map, facts);
    } else {
      checkRegions(&op, op.hasTrait<OpTrait::IsIsolatedFromAbove>() ? nullptr
                                                                    : &facts);
    }
  }
}

/// Splitting an axis that is known to be a product of tensors' sizes, as after
/// a `tensor.collapse_shape`, can't overflow. In a body the check would cost a
/// kernel. The rule has it right behind the condition on the product.
void CheckInserter::dropNeedlessOverflowChecks(ShapeRule &rule,
                                               const SizeFacts &facts) {
  auto isComputed = [](const Size &size) {
    return size.hasLeaf([](SizeLeaf leaf) {
      return leaf.axis == SizeLeaf::kScalar &&
             !leaf.value.getDefiningOp<tensor::DimOp>();
    });
  };
  auto &conditions = rule.conditions;
  for (size_t i = 0; i + 1 < conditions.size(); ++i)
    if (conditions[i].relation == SizeCondition::Equal &&
        conditions[i + 1].relation == SizeCondition::AtLeast &&
        !isComputed(conditions[i].rhs) && facts.implies(resolve(conditions[i])))
      conditions.erase(conditions.begin() + i + 1);
}

void CheckInserter::check(Operation *op, SizeCondition condition,
                          SizeFacts &facts, Enclosing *enclosing) {
  auto isUniform = [&](const Size &size) {
    return enclosing->hoister.isUniform(size);
  };
  bool hoists = enclosing && isUniform(condition.lhs) &&
                isUniform(condition.rhs) && isUniform(condition.uses) &&
                llvm::all_of(condition.values, isUniform);
  SizeFacts &scope = hoists ? enclosing->facts : facts;
  if (scope.implies(condition))
    return;
  scope.assume(condition);

  OpBuilder b(hoists ? enclosing->map : op);
  condition.message.insert(0, (op->getName().getStringRef() + ": ").str());
  if (hoists) {
    condition = condition.substitute(
        [&](SizeLeaf leaf) { return enclosing->hoister.hoist(leaf); });
  } else if (auto map = op->getParentOfType<MapRowsOp>()) {
    condition.message += " in row {}";
    condition.values.push_back(Size::of(map.getRowIndex()));
  }
  buildRequire(b, op->getLoc(), condition);
}

void jagged::insertChecks(func::FuncOp function) {
  function.getContext()->loadDialect<JaggedDialect>();
  CheckInserter().checkFunction(function);
}

namespace {
struct InsertChecksPass : jagged::impl::InsertChecksPassBase<InsertChecksPass> {
  void runOnOperation() override {
    auto functions = getOperation().getOps<func::FuncOp>();
    bool hasEntries = llvm::any_of(functions, isEntry);
    for (func::FuncOp function : functions)
      if (hasEntries ? isEntry(function) : holdsJaggedOps(function))
        insertChecks(function);
  }
};
} // namespace
