#include "Mutator.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::jagged::fuzz;

namespace {
class Mutator {
public:
  Mutator(func::FuncOp function, ArrayRef<Operation *> donors, Random &random)
      : function(function), donors(donors), random(random), b(function) {
    function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  }

  void run() {
    auto mutation =
        random.pick({&Mutator::changeOperand, &Mutator::changeOperand,
                     &Mutator::swapOperands, &Mutator::changeElementType,
                     &Mutator::changeTensorType, &Mutator::changeSize,
                     &Mutator::changeOneType, &Mutator::changeAttribute,
                     &Mutator::changeAttribute, &Mutator::changeKind,
                     &Mutator::drop, &Mutator::insert, &Mutator::insert,
                     &Mutator::move, &Mutator::addResult});
    (this->*mutation)(random.pick(ops));
    Block &body = function.front();
    if (auto terminator = dyn_cast<func::ReturnOp>(body.back()))
      function.setType(b.getFunctionType(body.getArgumentTypes(),
                                         terminator.getOperandTypes()));
  }

private:
  int64_t pickNumber(int64_t old) {
    if (random.oneIn(4))
      return random.pick<int64_t>({-1, -2, INT32_MAX, int64_t{1} << 32,
                                   int64_t{1} << 62, INT64_MAX, INT64_MIN});
    return random.pick<int64_t>({0, 0, 1, 1, 2, 3, 17, 64, 1025, old ^ 1});
  }

  int64_t pickSize(int64_t old) {
    int64_t size = pickNumber(old);
    return size < 0 || random.oneIn(4) ? ShapedType::kDynamic : size;
  }

  Type pickElementType(Type old) {
    if (isa<FloatType>(old) != random.oneIn(5))
      return random.pick<Type>({b.getF16Type(), b.getBF16Type(), b.getF32Type(),
                                b.getF64Type(), b.getF80Type(),
                                b.getType<Float8E5M2Type>(),
                                ComplexType::get(b.getF32Type()),
                                VectorType::get(2, b.getF32Type())});
    if (random.oneIn(5))
      return random.pick<Type>(
          {b.getIndexType(), b.getIntegerType(32, /*isSigned=*/false)});
    return b.getIntegerType(random.pick({0, 1, 1, 4, 8, 16, 32, 64, 128}));
  }

  Type pickSimilarType(Type old) {
    auto tensor = dyn_cast<RankedTensorType>(old);
    if (!tensor)
      return pickElementType(old);
    SmallVector<int64_t> shape(tensor.getShape());
    Type element = tensor.getElementType();
    switch (random.below(10)) {
    case 0:
      return UnrankedTensorType::get(element);
    case 1:
      return RankedTensorType::get(shape, element, b.getStringAttr("encoding"));
    case 2:
      return tensor.clone(pickElementType(element));
    case 3:
      shape.insert(shape.begin() + random.below(shape.size() + 1), pickSize(1));
      break;
    case 4:
      shape.resize(random.below(shape.size() + 1));
      break;
    default:
      if (!shape.empty()) {
        int64_t &size = shape[random.below(shape.size())];
        size = pickSize(size);
      }
    }
    return tensor.clone(shape);
  }

  /// Changes a part of `old`, or gives it back.
  Attribute pickSimilarAttribute(Attribute old) {
    auto changeOne = [&](auto list, auto change) {
      auto copy = llvm::to_vector(list);
      if (!copy.empty()) {
        auto &entry = copy[random.below(copy.size())];
        if (random.oneIn(3))
          std::swap(entry, copy[random.below(copy.size())]);
        else if (random.oneIn(8))
          copy.pop_back();
        else
          entry = change(entry);
      }
      return copy;
    };
    return TypeSwitch<Attribute, Attribute>(old)
        .Case([&](IntegerAttr integer) {
          APInt number(64, pickNumber(0), /*isSigned=*/true);
          return b.getIntegerAttr(
              integer.getType(),
              number.sextOrTrunc(integer.getValue().getBitWidth()));
        })
        .Case([&](FloatAttr number) {
          return b.getFloatAttr(
              number.getType(),
              random.pick<double>({0, -1, 1, 1e300, INFINITY, NAN}));
        })
        .Case([&](DenseI64ArrayAttr list) {
          return b.getDenseI64ArrayAttr(changeOne(
              list.asArrayRef(), [&](int64_t old) { return pickNumber(old); }));
        })
        .Case([&](ArrayAttr list) {
          return b.getArrayAttr(changeOne(
              list, [&](Attribute old) { return pickSimilarAttribute(old); }));
        })
        .Case([&](AffineMapAttr attribute) {
          AffineMap map = attribute.getValue();
          auto results = changeOne(map.getResults(), [&](AffineExpr old) {
            AffineExpr number =
                b.getAffineConstantExpr(random.pick({0, 1, 2, -1}));
            AffineExpr other = random.pick(map.getResults());
            return random.pick({number, other, old + number, old + other,
                                old * number, old.floorDiv(2), old % 2});
          });
          return AffineMapAttr::get(AffineMap::get(
              map.getNumDims(), map.getNumSymbols(), results, b.getContext()));
        })
        .Default([&](Attribute) {
          Attribute found = old;
          for (int i = 0; i < 50 && found == old; ++i)
            random.pick(donors)->getAttrDictionary().walk([&](Attribute other) {
              if (other.getTypeID() == old.getTypeID())
                found = other;
            });
          return found;
        });
  }

  /// The values that `user` could use, other than its own results.
  SmallVector<Value> getVisibleValues(Operation *user) {
    SmallVector<Value> values;
    for (; user != function; user = user->getParentOp()) {
      llvm::append_range(values, user->getBlock()->getArguments());
      for (Operation *op = user->getPrevNode(); op; op = op->getPrevNode())
        llvm::append_range(values, op->getResults());
    }
    return values;
  }

  /// A value for `user` in place of `old`, if need be a new argument.
  Value pickValue(Operation *user, Value old) {
    bool anyType = random.oneIn(8);
    auto values =
        llvm::filter_to_vector(getVisibleValues(user), [&](Value value) {
          return value != old && (anyType || value.getType() == old.getType());
        });
    if (values.empty() || random.oneIn(8))
      return function.front().addArgument(old.getType(), function.getLoc());
    return random.pick(values);
  }

  /// Null if `op` has no operand or result.
  Value pickValueOf(Operation *op) {
    SmallVector<Value> values(op->getOperands());
    llvm::append_range(values, op->getResults());
    return values.empty() ? Value() : random.pick(values);
  }

  void replaceTypes(function_ref<Type(Type)> change) {
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](Type type) { return change(type); });
    // These hold bits that depend on their type.
    replacer.addReplacement([&](TypedAttr old) {
      Attribute attribute = old;
      Type type = replacer.replace(old.getType());
      if (auto integer = dyn_cast<IntegerAttr>(old);
          integer && type.isIntOrIndex())
        attribute = b.getIntegerAttr(
            type, integer.getValue().sextOrTrunc(
                      type.isIndex() ? 64 : type.getIntOrFloatBitWidth()));
      if (auto number = dyn_cast<FloatAttr>(old);
          number && isa<FloatType>(type))
        attribute = b.getFloatAttr(type, number.getValueAsDouble());
      return std::pair(attribute, WalkResult::skip());
    });
    function.walk([&](Operation *op) {
      replacer.replaceElementsIn(
          op, /*replaceAttrs=*/op->hasTrait<OpTrait::ConstantLike>(),
          /*replaceLocs=*/false, /*replaceTypes=*/true);
    });
  }

  void changeOperand(Operation *op) {
    if (op->getNumOperands() > 0) {
      OpOperand &operand = op->getOpOperand(random.below(op->getNumOperands()));
      operand.set(pickValue(op, operand.get()));
    }
  }

  void swapOperands(Operation *op) {
    SmallVector<Value> operands(op->getOperands());
    if (operands.empty())
      return;
    size_t first = random.below(operands.size());
    std::swap(operands[first], operands[random.below(operands.size())]);
    op->setOperands(operands);
  }

  void changeElementType(Operation *op) {
    Value value = pickValueOf(op);
    if (!value)
      return;
    Type old = getElementTypeOrSelf(value), element = pickElementType(old);
    // A vector can hold only scalars, and a new one would be replaced for ever.
    bool hasVectors = llvm::any_of(ops, [](Operation *other) {
      return llvm::any_of(other->getResultTypes(), llvm::IsaPred<VectorType>);
    });
    if (!element.isIntOrIndexOrFloat() && (hasVectors || old.isF32()))
      return;
    replaceTypes([&](Type type) { return type == old ? element : type; });
  }

  void changeTensorType(Operation *op) {
    Value value = pickValueOf(op);
    if (!value || !isa<RankedTensorType>(value.getType()))
      return;
    Type old = value.getType(), tensor = pickSimilarType(old);
    replaceTypes([&](Type type) { return type == old ? tensor : type; });
  }

  /// Changes one size in all the types that have it.
  void changeSize(Operation *op) {
    Value value = pickValueOf(op);
    auto tensor = value ? dyn_cast<RankedTensorType>(value.getType()) : nullptr;
    if (!tensor || tensor.getRank() == 0)
      return;
    int64_t old = random.pick(tensor.getShape()), size = pickSize(old);
    replaceTypes([&](Type type) -> Type {
      auto ranked = dyn_cast<RankedTensorType>(type);
      if (!ranked)
        return type;
      SmallVector<int64_t> shape(ranked.getShape());
      llvm::replace(shape, old, size);
      return ranked.clone(shape);
    });
  }

  void changeOneType(Operation *op) {
    if (Value value = pickValueOf(op))
      value.setType(pickSimilarType(value.getType()));
  }

  void changeAttribute(Operation *op) {
    DictionaryAttr attributes = op->getAttrDictionary();
    if (attributes.empty())
      return;
    NamedAttribute old = random.pick(attributes.getValue());
    if (random.oneIn(8))
      op->removeAttr(old.getName());
    else
      op->setAttr(old.getName(), pickSimilarAttribute(old.getValue()));
  }

  /// Gives the operands and results of `op` to another op of its dialect.
  void changeKind(Operation *op) {
    for (int i = 0; i < 200; ++i) {
      Operation *donor = random.pick(donors);
      if (donor->getDialect() != op->getDialect() ||
          donor->getNumRegions() > 0 || donor->getName() == op->getName() ||
          donor->getNumOperands() != op->getNumOperands() ||
          donor->getNumResults() != op->getNumResults())
        continue;
      b.setInsertionPoint(op);
      Operation *copy = b.clone(*donor);
      copy->setOperands(op->getOperands());
      for (auto [result, type] :
           llvm::zip_equal(copy->getResults(), op->getResultTypes()))
        result.setType(type);
      op->replaceAllUsesWith(copy);
      return op->erase();
    }
  }

  void drop(Operation *op) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      return;
    for (Value result : op->getResults())
      result.replaceAllUsesWith(pickValue(op, result));
    op->erase();
  }

  /// Puts a donor in front of `op`, and finds a use for its results.
  void insert(Operation *op) {
    Operation *donor = random.pick(donors);
    llvm::SetVector<Value> inputs(llvm::from_range, donor->getOperands());
    getUsedValuesDefinedAbove(donor->getRegions(), inputs);
    b.setInsertionPoint(op);
    IRMapping mapping;
    for (Value input : inputs) {
      Operation *source = input.getDefiningOp();
      bool isConstant = source && source->hasTrait<OpTrait::ConstantLike>();
      mapping.map(input, isConstant ? b.clone(*source)->getResult(0)
                                    : pickValue(op, input));
    }
    Operation *copy = b.clone(*donor, mapping);
    for (Value result : copy->getResults()) {
      SmallVector<OpOperand *> uses;
      for (Operation *later = op; later; later = later->getNextNode())
        later->walk([&](Operation *user) {
          for (OpOperand &use : user->getOpOperands())
            if (use.get().getType() == result.getType())
              uses.push_back(&use);
        });
      if (uses.empty())
        addToResults(result);
      else
        random.pick(uses)->set(result);
    }
  }

  /// Moves `op` in front of any other, which may be in or outside of a body.
  void move(Operation *op) {
    Operation *other = random.pick(ops);
    if (!op->isAncestor(other) && !op->hasTrait<OpTrait::IsTerminator>())
      op->moveBefore(other);
  }

  void addResult(Operation *op) {
    if (Value value = pickValueOf(op))
      addToResults(value);
  }

  void addToResults(Value value) {
    Operation &last = function.front().back();
    if (value.getParentBlock() == last.getBlock() && isa<func::ReturnOp>(last))
      last.insertOperands(last.getNumOperands(), value);
  }

  func::FuncOp function;
  ArrayRef<Operation *> donors;
  Random &random;
  OpBuilder b;
  SmallVector<Operation *> ops;
};
} // namespace

void jagged::fuzz::mutate(func::FuncOp function, ArrayRef<Operation *> donors,
                          Random &random) {
  Mutator(function, donors, random).run();
}
