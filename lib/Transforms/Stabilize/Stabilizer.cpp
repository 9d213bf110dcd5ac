#include "Stabilizer.h"

#include "../Tidy.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Dialect/Linearity.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpFPredicate;

Scaled Stabilizer::lookup(Value value) {
  auto found = forms.find(stripCasts(value));
  if (found != forms.end())
    return found->second;
  return algebra.lift(magnitudes.get(value).isExponential ? stripCasts(value)
                                                          : value);
}

ScaledTerm Stabilizer::lookupTerm(Value value) {
  Term term = algebra.align(lookup(value));
  if (hasForm(value))
    forms[stripCasts(value)] = {term};
  return term;
}

bool Stabilizer::isRawSum(Value value) const {
  return isRaw(value) && llvm::any_of(forms.at(stripCasts(value)),
                                      [](const Term &x) { return x.summed; });
}

/// Returns the key under which later ops find `replacement`, which takes over
/// what is known of `value`.
Value Stabilizer::replace(Value value, Value replacement) {
  Magnitude magnitude = magnitudes.get(value);
  magnitude.bounds = magnitude.bounds.meet(magnitudes.get(replacement).bounds);
  Value converted = f.convert(replacement, value.getType());
  // An input or a constant is still what it was.
  if (converted.getDefiningOp() && !getConstant(converted))
    magnitudes.set(converted, magnitude);
  value.replaceAllUsesWith(converted);
  return stripCasts(replacement);
}

Scaled Stabilizer::exponentiate(Value power, double logOfBase) {
  return {Term{.exponent = exponents.split(exponents.times(
                   logOfBase == 1 ? power : f.widen(power), logOfBase))}};
}

/// A rounding is a factor near 1. It is taken as 1 where the narrow type has
/// run out of exponent.
Scaled Stabilizer::round(arith::TruncFOp cast) {
  Value exact = cast.getIn();
  Value rounded = f.convert(b.clone(*cast)->getResult(0), exact.getType());
  Value ratio = f.div(rounded, exact), one = f.like(ratio, 1);
  Value isNear = f.compare(OLT, f.abs(f.sub(ratio, one)), 1);
  Value factor = f.widen(f.select(isNear, ratio, one));
  magnitudes.set(factor, {Interval{0.25, 2}});
  return algebra.multiply(lookup(exact), algebra.lift(factor));
}

/// The form of a `result` that equals its `operand` where that is tiny.
Scaled Stabilizer::keepTiny(Value result, Value operand) {
  Value isTiny = f.compare(OLT, f.abs(f.widen(operand)), 0x1p-60);
  if (operand.getType().isF16())
    isTiny = f.compare(OLT, f.abs(operand), 0x1p-12);
  return {algebra.select(isTiny, lookupTerm(operand),
                         Term{.above = {f.widen(result)}})};
}

/// For a gather that could not move ahead. It is NaN outside the row.
Scaled Stabilizer::gather(GatherOp op) {
  auto take = [&](Value part) -> Value {
    return GatherOp::create(b, part, op.getPosition());
  };
  Value one = f.constant(b.getF32Type(), 1);
  if (!variation.variesInRow(op.getValue()))
    return algebra.multiply(lookup(op.getValue()), algebra.lift(take(one)));
  auto [significand, exponent] = algebra.split(lookupTerm(op.getValue()));
  Term taken{.above = {take(significand ? significand : one)}};
  if (exponent)
    taken.exponent = {{Symbol{take(exponent)}}};
  return {taken};
}

/// Null for an op that takes no exponent along.
std::optional<Scaled> Stabilizer::propagate(Operation *inner) {
  auto x = [&](unsigned number) { return lookup(inner->getOperand(number)); };
  auto term = [&](unsigned number) {
    return lookupTerm(inner->getOperand(number));
  };
  auto raise = [&](double power) {
    return Scaled{algebra.raise(term(0), power)};
  };
  return TypeSwitch<Operation *, std::optional<Scaled>>(inner)
      .Case([&](math::ExpOp exp) {
        // The exponent of a pair is marked, and may be the pivot of a sum.
        Scaled form = exponentiate(exp.getOperand());
        form.front().summed = exp->hasAttr(kStable);
        return form;
      })
      .Case([&](math::Exp2Op exp) {
        return exponentiate(exp.getOperand(), std::numbers::ln2);
      })
      .Case([&](math::ExpM1Op exp) {
        // exp(x) - 1 is exp(x) * (1 - exp(-x)).
        Value power = f.widen(exp.getOperand());
        Value rest = math::ExpM1Op::create(b, f.neg(f.abs(power)));
        return Scaled{
            {.above = {f.select(f.compare(OGT, power, 0), f.neg(rest), rest)},
             .exponent = {{Symbol{f.max(power, f.like(power, 0))}}}}};
      })
      .Case([&](math::PowFOp pow) {
        if (double base = getConstant(pow.getLhs()).value_or(0); base > 0)
          return exponentiate(pow.getRhs(), std::log(base));
        double power = getConstant(pow.getRhs()).value_or(kInfinity);
        return std::isfinite(power)
                   ? raise(power)
                   : Scaled{algebra.raise(term(0), pow.getRhs())};
      })
      .Case([&](math::FPowIOp pow) {
        if (APInt power; matchPattern(pow.getRhs(), m_ConstantInt(&power)))
          return raise(power.roundToDouble(/*isSigned=*/true));
        return Scaled{algebra.raise(
            term(0), arith::SIToFPOp::create(b, b.getF64Type(), pow.getRhs()))};
      })
      .Case([&](math::SqrtOp) { return raise(0.5); })
      .Case([&](math::RsqrtOp) { return raise(-0.5); })
      .Case([&](arith::MulFOp) { return algebra.multiply(x(0), x(1)); })
      .Case([&](arith::DivFOp) { return algebra.divide(x(0), term(1)); })
      .Case([&](math::FmaOp) {
        return algebra.add(algebra.multiply(x(0), x(1)), x(2));
      })
      .Case([&](arith::NegFOp) { return algebra.negate(x(0)); })
      .Case([&](arith::AddFOp) { return algebra.add(x(0), x(1)); })
      .Case([&](arith::SubFOp) {
        return algebra.add(x(0), algebra.negate(x(1)));
      })
      .Case([&](ShiftOp shift) {
        Scaled difference = algebra.add(x(0), algebra.negate(x(1)));
        return shift.getRate() ? algebra.multiply(difference, x(2))
                               : difference;
      })
      .Case([&](PivotOp) { return x(0); })
      .Case([&](math::AbsFOp) { return Scaled{algebra.abs(term(0))}; })
      .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
            arith::MinNumFOp>([&](auto) {
        Term first = term(0);
        return Scaled{algebra.choose(inner, first, term(1))};
      })
      .Case([&](arith::SelectOp select) {
        Value condition =
            exactTests.lookup_or(select.getCondition(), select.getCondition());
        if (x(1).empty() || x(2).empty())
          return algebra.mask(x(x(2).empty() ? 1 : 2), condition, x(2).empty());
        Term first = term(1), second = term(2);
        // NaN has any exponent, and the other one's may cancel later.
        if (std::isnan(getConstant(select.getFalseValue()).value_or(0)))
          second.exponent = first.exponent;
        if (std::isnan(getConstant(select.getTrueValue()).value_or(0)))
          first.exponent = second.exponent;
        return Scaled{algebra.select(condition, first, second)};
      })
      .Case([&](arith::TruncFOp cast) { return round(cast); })
      .Case([&](math::TanhOp tanh) {
        return keepTiny(b.clone(*inner)->getResult(0), tanh.getOperand());
      })
      .Case([&](GatherOp op) { return gather(op); })
      .Case([&](SumOp sum) { return algebra.sum(x(0), sum.getType()); })
      .Case([&](MaxOp) { return Scaled{algebra.max(term(0))}; })
      .Default(std::nullopt);
}

/// Whether every use of `value` ends where a comparison chooses it or 0.
static bool isGuarded(Value value, unsigned levels = 4) {
  return levels > 0 && llvm::all_of(value.getUses(), [&](OpOperand &use) {
           std::optional<LinearStep> step = LinearStep::match(use);
           return step && ((step->kind == LinearStep::Kind::Mask &&
                            step->other.getDefiningOp<arith::CmpFOp>()) ||
                           isGuarded(use.getOwner()->getResult(0), levels - 1));
         });
}

/// Whether `use` only chooses between 0 and a multiple of what it compares with
/// 0, as the guard of `p * log(p)` does. Where p has underflowed, so has that.
static bool guardsMultiple(OpOperand &use) {
  auto test = use.get().getDefiningOp<arith::CmpFOp>();
  Operation *user = use.getOwner();
  if (!isa<arith::SelectOp>(user) || !isConstant(test.getRhs(), 0))
    return false;
  unsigned kept = isConstant(user->getOperand(1), 0) ? 2 : 1;
  auto product = user->getOperand(kept).getDefiningOp<arith::MulFOp>();
  return isConstant(user->getOperand(3 - kept), 0) && product &&
         llvm::is_contained(product->getOperands(), test.getLhs());
}

/// Makes the result of `inner` 0 where that operand is.
Value Stabilizer::hide(Operation *inner, unsigned hiding) {
  Value value = inner->getResult(0);
  Value isZero = f.equals(inner->getOperand(hiding), 0);
  algebra.repairs.push_back(isZero.getDefiningOp());
  Value copy = b.clone(*inner)->getResult(0);
  return replace(value, f.select(isZero, f.like(value, 0), copy));
}

void Stabilizer::visit(Operation *inner) {
  b.setLoc(inner->getLoc());
  b.setInsertionPoint(inner);
  for (OpOperand &use : inner->getOpOperands())
    if (Value exact = exactTests.lookup(use.get());
        exact && !guardsMultiple(use))
      use.set(exact);
  Hazard own = magnitudes.visit(inner);
  if (inner->getNumResults() == 0)
    return;
  Value value = inner->getResult(0);
  if (own.hiding && isGuarded(value))
    own.hiding.reset();
  hazard.join(own);
  // A value is looked up without its casts, so their roundings are dropped.
  if (isa<arith::ExtFOp, arith::TruncFOp>(inner) && !isDeliberate(inner))
    return;
  if (isa<math::LogOp, math::Log2Op, math::Log10Op, math::Log1pOp>(inner))
    return visitLog(inner, static_cast<bool>(own));
  if (isa<arith::DivFOp, arith::MulFOp>(inner) && normalizeSoftmax(value))
    return;
  auto any = [&](auto test) {
    return llvm::any_of(inner->getOperands(),
                        [&](Value operand) { return (this->*test)(operand); });
  };
  if (auto test = dyn_cast<arith::CmpFOp>(inner)) {
    auto isFinite = [](Value operand) {
      return std::isfinite(getConstant(operand).value_or(0));
    };
    if (any(&Stabilizer::hasForm) && (own || any(&Stabilizer::isRawSum)) &&
        llvm::all_of(test->getOperands(), isFinite)) {
      Scaled x = lookup(test.getLhs()), y = lookup(test.getRhs());
      bool stays = (!any(&Stabilizer::isRaw) ||
                    llvm::all_of(value.getUses(), guardsMultiple)) &&
                   !magnitudes.get(test.getLhs()).mayOverflow;
      Value exact = algebra.compare(test.getPredicate(), x, y);
      if (stays)
        exactTests[value] = exact;
      else
        value.replaceAllUsesWith(exact);
    }
    return;
  }

  Magnitude magnitude = magnitudes.get(value);
  bool isSource =
      isa<math::ExpOp, math::Exp2Op, math::ExpM1Op>(inner) ||
      (isa<math::PowFOp>(inner) && getConstant(inner->getOperand(0)) > 0);
  bool isStillRaw = isSource
                        ? !matchShiftedExp(value)
                        : any(&Stabilizer::isRaw) && !isa<math::TanhOp>(inner);
  // `1 - p` is right as it is written. As two terms it would cancel later.
  bool isAnchored =
      isa<arith::AddFOp, arith::SubFOp>(inner) && !magnitude.mayOverflow &&
      llvm::any_of(inner->getOperands(), [](Value operand) {
        return std::abs(getConstant(operand).value_or(0)) > 0x1p-10;
      });
  std::optional<Scaled> form;
  if (!isAnchored && (isSource || any(&Stabilizer::hasForm)) &&
      (own || isStillRaw || magnitude.isAtRisk()))
    form = propagate(inner);
  if (!form) {
    if (own.hiding)
      hide(inner, *own.hiding);
    else if (isa<arith::AddFOp, arith::SubFOp>(inner))
      combineLogs(inner);
    return;
  }
  if (isa<SumOp>(inner) && isStillRaw)
    sums.push_back(inner);
  if (isSource && algebra.isBounded(form->front()) && magnitude.mayOverflow &&
      !value.getType().isF16()) {
    magnitude.mayOverflow = false;
    magnitudes.set(value, magnitude);
  }

  // A sum that is shifted by its maximum takes one sweep, even if it is safe.
  bool isBalanced = isStillRaw && form->size() == 1 && form->front().summed &&
                    form->front().exponent.getDegree() == 0;
  if (own || isBalanced) {
    auto [stable, isBounded] = algebra.evaluate(*form, value.getType());
    bool isPlain = llvm::all_of(
        *form, [](const Term &term) { return term.exponent.empty(); });
    // What comes in through an input at risk has no symbol here.
    if (!magnitude.inputs) {
      magnitude.mayOverflow &= !isBounded || value.getType().isF16();
      magnitude.mayUnderflow &= !isPlain || value.getType().isF16();
    }
    magnitudes.set(value, magnitude);
    value = replace(value, stable);
    if (isBounded)
      balanced.insert(value);
    else
      carried.emplace_back(inner->getLoc(), value);
    isStillRaw = !isBounded || (isStillRaw && isa<SumOp>(inner));
  } else if (own.hiding) {
    value = hide(inner, *own.hiding);
  }
  if (isa<BlockArgument>(value) || getConstant(value))
    return;
  if (isStillRaw)
    raw.insert(value);
  forms.try_emplace(value, std::move(*form));
}

Stabilizer::Stabilizer(RowsOp op, ArrayRef<Magnitude> inputs,
                       function_ref<void(Algebra &)> inform)
    : op([&] {
        // The analyses below must not see the ops that these rewrites erase.
        tidyBody(op);
        markDeliberateRoundings(op);
        sinkGathers(op);
        repairSigmoids(op, remarks);
        tidyBody(op);
        return op;
      }()),
      variation(op), magnitudes(op.getBody()), b(op.getLoc(), op.getContext()),
      f(b), algebra(op, b, variation, magnitudes),
      exponents(algebra.exponents) {
  for (auto [argument, input] : llvm::zip(op.getBody()->getArguments(), inputs))
    magnitudes.set(argument, input);
  if (inform)
    inform(algebra);
  // New ops go before the one being visited, so they are not visited.
  for (Operation &inner : *op.getBody())
    visit(&inner);
}

Magnitude Stabilizer::getOutput(unsigned number) {
  Value value = op.getYielded()[number];
  Magnitude magnitude = magnitudes.get(value);
  // A sum of attention's values is a matrix product.
  if (op.contracts() && variation.variesOnSide(value))
    magnitude.dilute(1);
  return magnitude;
}

std::pair<Value, double> Stabilizer::splitAt(unsigned number, Value ceiling) {
  b.setInsertionPoint(op.getBody()->getTerminator());
  return algebra.splitAt(lookupTerm(op.getYielded()[number]), {ceiling});
}

std::array<std::pair<Value, Magnitude>, 2> Stabilizer::split(unsigned number) {
  b.setInsertionPoint(op.getBody()->getTerminator());
  isSplit = true;
  Term term = lookupTerm(op.getYielded()[number]);
  if (Value log = findLogarithm(op.getYielded()[number], term))
    return {{{}, {log, {}}}};
  auto [significand, exponent] = algebra.split(term);
  auto describe = [&](Value part) {
    if (!part)
      return std::pair(part, Magnitude());
    const Magnitude &own = magnitudes.get(part);
    return std::pair(part,
                     Magnitude{.bounds = own.bounds,
                               .isLogarithmic = own.isLogarithmic,
                               .isRounded = isa_and_present<arith::AddFOp>(
                                   part.getDefiningOp())});
  };
  return {describe(significand), describe(exponent)};
}

void Stabilizer::finish(ValueRange kept) {
  DenseSet<Operation *> live = findLiveOps(op, kept);
  for (math::ExpOp exp : op.getOps<math::ExpOp>())
    exp->removeDiscardableAttr(kStable);
  auto isLive = [&](Value value) {
    return live.contains(value.getDefiningOp());
  };
  for (Operation *sum : sums) {
    if (!live.contains(sum))
      remarks.emplace_back(sum->getLoc(), "stabilized a sum of exponentials by "
                                          "subtracting the row's maximum");
    else if (!isSplit && magnitudes.get(sum->getResult(0)).mayOverflow)
      remarks.emplace_back(
          sum->getLoc(),
          "this sum is needed as it is written, and can overflow");
  }
  for (auto [loc, value] : carried)
    if (isLive(value))
      remarks.emplace_back(loc, "carried an exponent up to this op");
  if (llvm::any_of(algebra.repairs,
                   [&](Operation *each) { return live.contains(each); }))
    op->setDiscardableAttr(kStable, b.getUnitAttr());
  if (kept.empty())
    tidyBody(op);
}
