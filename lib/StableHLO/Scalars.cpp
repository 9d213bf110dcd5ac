#include "Scalars.h"

#include "Fields.h"
#include "Reader.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Storage.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;
using FloatTest = arith::CmpFPredicate;
using IntTest = arith::CmpIPredicate;

Type softmax::makeSignless(Type type) {
  auto element = dyn_cast<IntegerType>(getElementTypeOrSelf(type));
  if (!element)
    return type;
  Type signless = IntegerType::get(type.getContext(), element.getWidth());
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(signless) : signless;
}

static bool isUnsigned(Type type) {
  return type.isUnsignedInteger() || type.isInteger(1);
}

namespace {

/// An op that is one op of arith or math, by the kind of its operands.
struct Simple {
  StringRef name;
  unsigned operands;
  StringRef onFloats, onSigned, onUnsigned = onSigned, onBooleans = onUnsigned;
};

class Scalars {
public:
  Scalars(ImplicitLocOpBuilder &b, Type type) : b(b), f(b), type(type) {}

  Value apply(StringRef name, ValueRange x);
  Value compare(const Fields &fields, Value x, Value y);
  Value convert(Value x, Type to);
  Value reducePrecision(const Fields &fields, Value x);

private:
  Value applyToFloat(StringRef name, Value x);
  Value applyToIntegers(StringRef name, Value x, Value y);
  Value divide(bool givesRest, Value x, Value y);
  Value saturate(Value x, Type to);
  Value integer(Value model, const APInt &number) {
    return arith::ConstantOp::create(b,
                                     b.getIntegerAttr(model.getType(), number));
  }
  Value integer(Value model, int64_t number) {
    return integer(
        model,
        APInt(64, number, /*isSigned=*/true).sextOrTrunc(getWidth(model)));
  }
  Value test(IntTest predicate, Value x, int64_t number) {
    return arith::CmpIOp::create(b, predicate, x, integer(x, number));
  }
  static unsigned getWidth(Value x) {
    return x.getType().getIntOrFloatBitWidth();
  }

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  /// That of the operands, with its sign.
  Type type;
};

} // namespace

constexpr Simple kSimple[] = {
    {"add", 2, "arith.addf", "arith.addi", "arith.addi", "arith.ori"},
    {"subtract", 2, "arith.subf", "arith.subi"},
    {"multiply", 2, "arith.mulf", "arith.muli", "arith.muli", "arith.andi"},
    {"divide", 2, "arith.divf"},
    {"remainder", 2, "arith.remf"},
    {"maximum", 2, "arith.maximumf", "arith.maxsi", "arith.maxui"},
    {"minimum", 2, "arith.minimumf", "arith.minsi", "arith.minui"},
    {"fma", 3, "math.fma"},
    {"power", 2, "math.powf"},
    {"atan2", 2, "math.atan2"},
    {"and", 2, "", "arith.andi"},
    {"or", 2, "", "arith.ori"},
    {"xor", 2, "", "arith.xori"},
    {"negate", 1, "arith.negf"},
    {"abs", 1, "math.absf", "math.absi", ""},
    {"popcnt", 1, "", "math.ctpop"},
    {"count_leading_zeros", 1, "", "math.ctlz"},
    {"exponential", 1, "math.exp"},
    {"exponential_minus_one", 1, "math.expm1"},
    {"log", 1, "math.log"},
    {"log_plus_one", 1, "math.log1p"},
    {"sqrt", 1, "math.sqrt"},
    {"rsqrt", 1, "math.rsqrt"},
    {"cbrt", 1, "math.cbrt"},
    {"tanh", 1, "math.tanh"},
    {"sine", 1, "math.sin"},
    {"cosine", 1, "math.cos"},
    {"tan", 1, "math.tan"},
    {"asin", 1, "math.asin"},
    {"acos", 1, "math.acos"},
    {"atan", 1, "math.atan"},
    {"asinh", 1, "math.asinh"},
    {"acosh", 1, "math.acosh"},
    {"atanh", 1, "math.atanh"},
    {"erf", 1, "math.erf"},
    {"erfc", 1, "math.erfc"},
    {"floor", 1, "math.floor"},
    {"ceil", 1, "math.ceil"},
    {"round_nearest_afz", 1, "math.round"},
    {"round_nearest_even", 1, "math.roundeven"}};

Value Scalars::applyToFloat(StringRef name, Value x) {
  if (name == "logistic")
    return f.div(f.like(x, 1), f.add(f.like(x, 1), f.exp(f.neg(x))));
  if (name == "cosh")
    return f.mul(f.add(f.exp(x), f.exp(f.neg(x))), f.like(x, 0.5));
  if (name == "sinh") {
    Value up = math::ExpM1Op::create(b, x);
    return f.mul(f.sub(up, math::ExpM1Op::create(b, f.neg(x))), f.like(x, 0.5));
  }
  if (name == "is_finite")
    return f.compare(FloatTest::ONE, f.abs(x), kInfinity);
  if (name == "sign") {
    Value below = f.select(f.compare(FloatTest::OLT, x, 0), f.like(x, -1), x);
    return f.select(f.compare(FloatTest::OGT, x, 0), f.like(x, 1), below);
  }
  return nullptr;
}

/// As in XLA, a division by 0 gives all ones and leaves all as the rest.
Value Scalars::divide(bool givesRest, Value x, Value y) {
  Value isZero = test(IntTest::eq, y, 0);
  y = f.select(isZero, integer(y, 1), y);
  if (!isUnsigned(type)) {
    Value isLeast = arith::CmpIOp::create(
        b, IntTest::eq, x, integer(x, APInt::getSignedMinValue(getWidth(x))));
    y = f.select(arith::AndIOp::create(b, isLeast, test(IntTest::eq, y, -1)),
                 integer(y, 1), y);
  }
  std::string name = std::string(givesRest ? "arith.rem" : "arith.div") +
                     (isUnsigned(type) ? "ui" : "si");
  Value result = b.insert(Operation::create(OperationState(
                              b.getLoc(), name, {x, y}, x.getType())))
                     ->getResult(0);
  return f.select(isZero, givesRest ? x : integer(x, -1), result);
}

Value Scalars::applyToIntegers(StringRef name, Value x, Value y) {
  if (name == "divide" || name == "remainder")
    return divide(name == "remainder", x, y);
  if (name == "power")
    return math::IPowIOp::create(b, x, y);
  if (!name.starts_with("shift_"))
    return nullptr;
  // A shift by the width or more would be undefined.
  Value amount = arith::MinUIOp::create(b, y, integer(y, getWidth(x) - 1));
  if (name == "shift_right_arithmetic")
    return arith::ShRSIOp::create(b, x, amount);
  Value shifted = name == "shift_left"
                      ? Value(arith::ShLIOp::create(b, x, amount))
                      : arith::ShRUIOp::create(b, x, amount);
  return f.select(test(IntTest::ult, y, getWidth(x)), shifted, integer(x, 0));
}

Value Scalars::apply(StringRef name, ValueRange x) {
  bool isFloat = isa<FloatType>(type);
  for (const Simple &each : kSimple) {
    StringRef own = isFloat             ? each.onFloats
                    : type.isInteger(1) ? each.onBooleans
                    : isUnsigned(type)  ? each.onUnsigned
                                        : each.onSigned;
    if (each.name == name && each.operands == x.size() && !own.empty())
      return b
          .insert(Operation::create(
              OperationState(b.getLoc(), own, x, x.front().getType())))
          ->getResult(0);
  }
  if (x.size() == 3 && name == "clamp")
    return apply("minimum", {apply("maximum", {x[1], x[0]}), x[2]});
  if (x.size() == 1 && name == "square")
    return apply("multiply", {x[0], x[0]});
  if (x.size() == 2 && !isFloat)
    return applyToIntegers(name, x[0], x[1]);
  if (x.size() != 1)
    return nullptr;
  if (isFloat)
    return applyToFloat(name, x[0]);
  if (name == "not")
    return apply("xor", {x[0], integer(x[0], -1)});
  if (name == "negate")
    return apply("subtract", {integer(x[0], 0), x[0]});
  if (name == "sign" && !isUnsigned(type))
    return apply("clamp", {integer(x[0], -1), x[0], integer(x[0], 1)});
  return nullptr;
}

Value Scalars::compare(const Fields &fields, Value x, Value y) {
  using enum arith::CmpFPredicate;
  using enum arith::CmpIPredicate;
  bool isFloat = isa<FloatType>(type);
  if (isFloat && fields.has("TOTALORDER")) {
    // With the other bits of a negative number turned, the order is an
    // integer's.
    for (Value *each : {&x, &y}) {
      Value bits =
          arith::BitcastOp::create(b, b.getIntegerType(getWidth(*each)), *each);
      Value turned = arith::XOrIOp::create(
          b, bits, integer(bits, APInt::getSignedMaxValue(getWidth(bits))));
      *each = f.select(test(slt, bits, 0), turned, bits);
    }
    isFloat = false;
  }
  for (auto [word, onFloats, onSigned, onUnsigned] :
       {std::tuple("EQ", OEQ, eq, eq),
        {"NE", UNE, ne, ne},
        {"LT", OLT, slt, ult},
        {"LE", OLE, sle, ule},
        {"GT", OGT, sgt, ugt},
        {"GE", OGE, sge, uge}}) {
    if (fields.has(word) && isFloat)
      return arith::CmpFOp::create(b, onFloats, x, y);
    if (fields.has(word))
      return arith::CmpIOp::create(b, isUnsigned(type) ? onUnsigned : onSigned,
                                   x, y);
  }
  return nullptr;
}

/// As in XLA, a float out of range gives the nearest integer, and NaN gives 0.
Value Scalars::saturate(Value x, Type to) {
  unsigned bits = to.getIntOrFloatBitWidth();
  bool isSigned = !isUnsigned(to);
  double end = std::ldexp(1.0, static_cast<int>(bits) - isSigned);
  x = f.widen(x);
  Value isHigh = f.compare(FloatTest::OGE, x, end);
  Value inside = f.select(f.compare(FloatTest::UGE, x, end), f.like(x, 0),
                          f.max(x, f.like(x, isSigned ? -end : 0)));
  Value whole =
      isSigned ? Value(arith::FPToSIOp::create(b, makeSignless(to), inside))
               : arith::FPToUIOp::create(b, makeSignless(to), inside);
  return f.select(isHigh,
                  integer(whole, isSigned ? APInt::getSignedMaxValue(bits)
                                          : APInt::getMaxValue(bits)),
                  whole);
}

Value Scalars::convert(Value x, Type to) {
  bool fromFloat = isa<FloatType>(type), toFloat = isa<FloatType>(to);
  if (x.getType() == makeSignless(to))
    return x;
  if (to.isInteger(1))
    return fromFloat ? f.compare(FloatTest::UNE, x, 0)
                     : test(IntTest::ne, x, 0);
  if (fromFloat && toFloat)
    return f.convert(getWidth(x) == to.getIntOrFloatBitWidth() ? f.widen(x) : x,
                     to);
  if (fromFloat)
    return saturate(x, to);
  return convertScalarToDtype(b, b.getLoc(), x, makeSignless(to),
                              isUnsigned(type));
}

/// Only to the precision of one of our types.
Value Scalars::reducePrecision(const Fields &fields, Value x) {
  for (FloatType each :
       {b.getF16Type(), b.getBF16Type(), b.getF32Type(), b.getF64Type()}) {
    int64_t mantissa = each.getFPMantissaWidth() - 1,
            exponent = each.getWidth() - mantissa - 1;
    if (isa<FloatType>(type) &&
        (fields.has(llvm::formatv("e{0}m{1}", exponent, mantissa).str()) ||
         fields.get({"exponent_bits", "mantissa_bits"}) ==
             Ints{exponent, mantissa}))
      return Scalars(b, each).convert(convert(x, each), type);
  }
  return nullptr;
}

Value softmax::emitConversion(ImplicitLocOpBuilder &b, Value x, Type from,
                              Type to) {
  return Scalars(b, from).convert(x, to);
}

static Value emitUnchecked(ImplicitLocOpBuilder &b, Operation *op,
                           ValueRange x) {
  StringRef name = op->getName().stripDialect();
  Type from = getElementTypeOrSelf(op->getOperands().back()),
       to = getElementTypeOrSelf(op->getResult(0));
  Scalars scalars(b, from);
  if (name == "select" && x.size() == 3 && x[0].getType().isInteger(1) &&
      x[1].getType() == x[2].getType())
    return arith::SelectOp::create(b, x[0], x[1], x[2]);
  if (!llvm::all_equal(x.getTypes()))
    return nullptr;
  if (name == "compare" && x.size() == 2)
    return scalars.compare(Fields(op), x[0], x[1]);
  if (x.size() != 1)
    return scalars.apply(name, x);
  if (name == "convert")
    return scalars.convert(x[0], to);
  if (name == "reduce_precision")
    return scalars.reducePrecision(Fields(op), x[0]);
  if (name == "bitcast_convert" &&
      from.getIntOrFloatBitWidth() == to.getIntOrFloatBitWidth())
    return b.createOrFold<arith::BitcastOp>(makeSignless(to), x[0]);
  return scalars.apply(name, x);
}

Value softmax::emitScalar(ImplicitLocOpBuilder &b, Operation *op,
                          ValueRange operands) {
  if (!isStableHLO(op) || op->getNumResults() != 1 || operands.empty() ||
      op->getNumRegions() > 0)
    return nullptr;
  Type wanted = makeSignless(getElementTypeOrSelf(op->getResult(0)));
  Value result = isStorable(wanted) ? emitUnchecked(b, op, operands) : nullptr;
  return result && result.getType() == wanted ? result : nullptr;
}

DenseElementsAttr softmax::findElements(Value tensor) {
  DenseElementsAttr elements;
  Operation *op = tensor.getDefiningOp();
  if (op && isStableHLO(op) && op->getName().stripDialect() == "constant") {
    auto own =
        dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
    elements = own && own.contains("value")
                   ? own.getAs<DenseElementsAttr>("value")
                   : op->getAttrOfType<DenseElementsAttr>("value");
  } else {
    matchPattern(tensor, m_Constant(&elements));
  }
  if (!elements || elements.getType() != tensor.getType())
    return nullptr;
  Type element = makeSignless(elements.getElementType());
  if (!isStorable(element))
    return nullptr;
  return element == elements.getElementType() ? elements
                                              : elements.bitcast(element);
}

Values softmax::emitBody(ImplicitLocOpBuilder &b, Region &body,
                         ValueRange arguments) {
  auto fits = [](Type tensor, Type scalar) {
    return makeSignless(tensor) == RankedTensorType::get({}, scalar);
  };
  if (!body.hasOneBlock() || body.front().empty() ||
      !llvm::equal(body.getArgumentTypes(), arguments.getTypes(), fits))
    return {};
  IRMapping scalars;
  scalars.map(body.getArguments(), arguments);
  for (Operation &op : body.front()) {
    Values operands;
    for (Value operand : op.getOperands()) {
      Value scalar = scalars.lookupOrNull(operand);
      DenseElementsAttr constant = findElements(operand);
      if (constant && constant.getType().getRank() == 0)
        scalar =
            arith::ConstantOp::create(b, constant.getSplatValue<TypedAttr>());
      if (!scalar)
        return {};
      operands.push_back(scalar);
    }
    if (op.getName().getStringRef() == kReturn)
      return operands;
    if (op.getNumResults() == 1 && findElements(op.getResult(0)))
      continue;
    Value result = emitScalar(b, &op, operands);
    if (!result)
      return {};
    scalars.map(op.getResult(0), result);
  }
  return {};
}
