// A condition is proved by showing that the facts and its negation have no
// rational solution. Each term is a variable, and a minimum or maximum splits
// the proof into one case for each operand that it may equal.

#include "SizeFacts.h"

#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "mlir/Analysis/Presburger/Simplex.h"

using namespace mlir;
using namespace mlir::jagged;
using llvm::DynamicAPInt;

namespace {
class LinearSystem {
public:
  /// Makes variables of the terms in `size`.
  void declare(const Size &size);
  bool sharesTermWith(const Size &size) const;

  void addAtLeast(const Size &lhs, const Size &rhs) {
    simplex.addInequality(getDifference(lhs, rhs));
  }
  void addEqual(const Size &lhs, const Size &rhs) {
    simplex.addEquality(getDifference(lhs, rhs));
  }
  /// Adds what each term's kind says about it. Call it after the facts.
  void boundTerms();
  bool provesAtLeast(const Size &lhs, const Size &rhs);

private:
  SmallVector<DynamicAPInt> getDifference(const Size &lhs,
                                          const Size &rhs) const;
  void boundTerm(const SizeTerm &term);
  bool isEmptyInEveryCase(ArrayRef<SizeTerm> remaining);

  /// Operands come before the terms that hold them.
  SmallVector<SizeTerm, 0> terms;
  /// The minima and maxima that proofs split on.
  SmallVector<SizeTerm, 0> extremes;
  presburger::Simplex simplex{0};
};
} // namespace

void LinearSystem::declare(const Size &size) {
  for (const auto &[term, factor] : size.getMultiples()) {
    if (llvm::is_contained(terms, term))
      continue;
    if (term.kind != SizeTerm::Leaf) {
      declare(*term.lhs);
      declare(*term.rhs);
    }
    terms.push_back(term);
    simplex.appendVariable();
  }
}

bool LinearSystem::sharesTermWith(const Size &size) const {
  return size.hasLeaf([&](SizeLeaf leaf) {
    return llvm::is_contained(terms, SizeTerm{SizeTerm::Leaf, leaf});
  });
}

SmallVector<DynamicAPInt> LinearSystem::getDifference(const Size &lhs,
                                                      const Size &rhs) const {
  SmallVector<DynamicAPInt> row(terms.size() + 1, DynamicAPInt(0));
  for (auto [size, sign] : {std::pair(&lhs, 1), std::pair(&rhs, -1)}) {
    for (const auto &[term, factor] : size->getMultiples())
      row[llvm::find(terms, term) - terms.begin()] +=
          DynamicAPInt(factor) * sign;
    row.back() += DynamicAPInt(size->getConstantPart()) * sign;
  }
  return row;
}

void LinearSystem::boundTerm(const SizeTerm &term) {
  // The number of cases doubles with each split.
  constexpr size_t kMaxSplits = 8;
  Size self(term);
  switch (term.kind) {
  case SizeTerm::Leaf:
    if (term.leaf.axis != SizeLeaf::kScalar ||
        term.leaf.value.getDefiningOp<TotalOp>())
      addAtLeast(self, 0);
    return;
  case SizeTerm::Product:
    if (provesAtLeast(*term.lhs, 0) && provesAtLeast(*term.rhs, 0))
      addAtLeast(self, 0);
    return;
  case SizeTerm::Quotient:
    if (term.rhs->getConstant()) {
      addAtLeast(*term.lhs, self * *term.rhs);
      addAtLeast(self * *term.rhs + *term.rhs - 1, *term.lhs);
    }
    return;
  case SizeTerm::Min:
    addAtLeast(*term.lhs, self);
    addAtLeast(*term.rhs, self);
    break;
  case SizeTerm::Max:
    addAtLeast(self, *term.lhs);
    addAtLeast(self, *term.rhs);
    break;
  }
  if (extremes.size() < kMaxSplits)
    extremes.push_back(term);
}

void LinearSystem::boundTerms() {
  for (const SizeTerm &term : terms)
    boundTerm(term);
}

bool LinearSystem::isEmptyInEveryCase(ArrayRef<SizeTerm> remaining) {
  if (simplex.isEmpty())
    return true;
  if (remaining.empty())
    return false;
  const SizeTerm &extreme = remaining.front();
  return llvm::all_of(std::array{extreme.lhs.get(), extreme.rhs.get()},
                      [&](const Size *operand) {
                        presburger::SimplexRollbackScopeExit undo(simplex);
                        addEqual(Size(extreme), *operand);
                        return isEmptyInEveryCase(remaining.drop_front());
                      });
}

bool LinearSystem::provesAtLeast(const Size &lhs, const Size &rhs) {
  presburger::SimplexRollbackScopeExit undo(simplex);
  SmallVector<DynamicAPInt> negation = getDifference(rhs, lhs);
  negation.back() -= 1;
  simplex.addInequality(negation);
  return isEmptyInEveryCase(extremes);
}

static bool isSame(const SizeCondition &a, const SizeCondition &b) {
  return a.relation == b.relation && a.lhs == b.lhs && a.rhs == b.rhs &&
         a.uses == b.uses;
}

bool SizeFacts::implies(const SizeCondition &condition) const {
  if (condition.evaluate() == true)
    return true;
  SmallVector<const SizeCondition *> unconditional;
  for (const SizeFacts *scope = this; scope; scope = scope->outer) {
    for (const SizeCondition &fact : scope->facts) {
      if (isSame(fact, condition))
        return true;
      if (fact.uses.getConstant() >= 1)
        unconditional.push_back(&fact);
    }
  }

  LinearSystem system;
  for (const Size *size : {&condition.lhs, &condition.rhs, &condition.uses})
    system.declare(*size);
  system.addAtLeast(condition.uses, 1);
  // Only the facts that are linked to the condition by leaves can matter.
  // A proof takes time cubic in their number, so it gets the nearest.
  for (size_t room = 48; room != 0;) {
    SmallVector<const SizeCondition *> linked;
    llvm::erase_if(unconditional, [&](const SizeCondition *fact) {
      if (linked.size() == room || !(system.sharesTermWith(fact->lhs) ||
                                     system.sharesTermWith(fact->rhs)))
        return false;
      linked.push_back(fact);
      return true;
    });
    for (const SizeCondition *fact : linked) {
      system.declare(fact->lhs);
      system.declare(fact->rhs);
      if (fact->relation == SizeCondition::Equal)
        system.addEqual(fact->lhs, fact->rhs);
      else
        system.addAtLeast(fact->lhs, fact->rhs);
    }
    room = linked.empty() ? 0 : room - linked.size();
  }
  system.boundTerms();
  return system.provesAtLeast(condition.lhs, condition.rhs) &&
         (condition.relation == SizeCondition::AtLeast ||
          system.provesAtLeast(condition.rhs, condition.lhs));
}
