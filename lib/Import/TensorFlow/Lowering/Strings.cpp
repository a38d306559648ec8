// Numbers as strings, and their hashes. No builtin makes or opens a string, so one that is only
// hashed is never made: its digits are computed instead.
#include "Import/Importer.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Hashes.h"
#include "llvm/Support/Format.h"

namespace lathe::tf {

using namespace nn;

namespace {

/// On an op that stands for the plain decimal strings of its last operand.
constexpr llvm::StringLiteral kIsDecimal = "tf.is_decimal";

bool isPlain(const Node &n) { return n.integer("width", -1) < 0; }

/// As printf does, with the flags that the attributes stand for.
Tensor formatted(const Node &n, const Tensor &numbers) {
  constexpr int64_t kWidest = 1 << 10;
  const int64_t width = n.integer("width", -1);
  const int64_t precision = n.integer("precision", -1);
  const StringRef fill = n.text("fill", "");
  LATHE_REQUIRE(fill.size() <= 1 && StringRef(" +-0#").contains(fill) &&
                    std::max(width, precision) <= kWidest,
                "its format is not supported");
  const std::string format =
      cat("%", width < 0 ? "" : cat(fill, width), precision < 0 ? "" : cat(".", precision));
  std::vector<std::string> strings;
  auto add = [&](const char *conversion, auto number) {
    llvm::raw_string_ostream(strings.emplace_back())
        << llvm::format((format + conversion).c_str(), number);
  };
  if (isFloat(numbers.dtype())) {
    for (const double number : numbers.toDoubles())
      add(n.flag("shortest") ? "g" : n.flag("scientific") ? "e" : "f", number);
  } else {
    LATHE_REQUIRE(!isComplex(numbers.dtype()), "complex numbers are not supported");
    for (const int64_t number : numbers.toInts())
      if (numbers.dtype() == DType::Bool)
        strings.emplace_back(number ? "true" : "false");
      else
        add(numbers.dtype() == DType::U64 ? "llu" : "lld", static_cast<long long>(number));
  }
  return Tensor::ofStrings(numbers.shape(), std::move(strings));
}

/// The number of classes, if `x` holds positions along an axis of a known size.
int64_t classCountOf(Value x) {
  Operation *op = x.getDefiningOp();
  if (dtypeOf(x) == DType::Bool)
    return 2;
  if (auto best = dyn_cast_or_null<ArgReduceOp>(op)) {
    const std::optional<Shape> axis = constantInts(best.getAxis());
    return axis && hasRank(best.getInput()) ? dimOf(best.getInput(), axis->front()) : kDynamic;
  }
  if (auto top = dyn_cast_or_null<TopKOp>(op); top && x == top.getPositions())
    return hasRank(top.getInput()) ? dimOf(top.getInput(), -1) : kDynamic;
  const bool keepsValues = (onlyMovesData(op) && llvm::equal(dataOperandsOf(op), ArrayRef(0U))) ||
                           (isa_and_nonnull<CastOp>(op) && sizeOf(dtypeOf(x)) >= 4);
  return keepsValues ? classCountOf(op->getOperand(0)) : kDynamic;
}

/// Blocks the model, unless the strings are only hashed.
Value unmadeStrings(Builder &b, const Node &n) {
  auto op = OpaqueOp::create(b.ops, b.location, b.type({DType::String, specOf(n[0]).shape}), n[0],
                             "AsString", b.ops.getStringAttr("no builtin makes a string"), false);
  op->setAttr(kSourceSettings, n.op->getAttrDictionary());
  return op.getResult(0);
}

Values lowerAsString(Builder &b, Node &n) {
  const DType dtype = dtypeOf(n[0]);
  if (dtype == DType::String && isPlain(n))
    return n[0];
  LATHE_REQUIRE(dtype != DType::String, "it cannot pad strings");
  if (isConstant(n[0]))
    return b.constant(formatted(n, constantValue(n[0])));
  constexpr int64_t kMostClasses = 1 << 20;
  const bool isDecimal = isInteger(dtype) && dtype != DType::U64 && isPlain(n);
  Value strings;
  if (const int64_t count = isFloat(dtype) ? kDynamic : classCountOf(n[0]);
      count > 0 && count <= kMostClasses)
    strings = b.gather(b.constant(formatted(n, Tensor::ofInts(dtype, count, iota(0, count)))),
                       b.cast(n[0], DType::I32));
  else
    strings = unmadeStrings(b, n);
  if (isDecimal)
    strings.getDefiningOp()->setDiscardableAttr(kIsDecimal, b.ops.getUnitAttr());
  return strings;
}

Text decimalText(Expr numbers) {
  constexpr int64_t kMostDigits = 19;
  Builder &b = *numbers.b;
  Shape powers{-1};
  while (std::ssize(powers) < kMostDigits)
    powers.push_back(powers.back() * 10);
  // All is negative, as the lowest int64 has no opposite.
  const Expr units(b, b.constant(Tensor::ofInts(DType::I64, kMostDigits, powers)));
  const Expr x = numbers.as(DType::I64).expand(1);
  const Expr negative = (x > 0).choose(-x, x);
  // LiteRT traps on the remainder of that number by -1.
  const Value tails = negative.apply(Binary::FloorMod, b.slice(units, 0, 1, -1));
  const Expr terms(b, b.sub(b.concat({tails, negative}, 1), b.pad(tails, {0, 0, 1, 0})));
  // So small a quotient is exact in float32, and int64 has no builtin division.
  const Expr digits =
      (terms.as(DType::F32) / units.as(DType::F32)).apply(Unary::Round).as(DType::I32);

  const Expr count = max((negative <= units).as(DType::I32).sum(1, true), 1);
  const Expr length = count + (x < 0).as(DType::I32);
  const Expr place = length - 1 - upTo(b, b.index(Text::kLongest + 1));
  const Expr digit(b, b.gather(digits, clamp(place, 0.0, kMostDigits - 1), 1, 1));
  return {(place < 0).choose(0.0, (place < count).choose(digit + '0', '-')), length};
}

Text constantText(Builder &b, const Tensor &strings) {
  Shape bytes;
  Shape lengths;
  for (const std::string_view string : strings.values<std::string_view>()) {
    LATHE_REQUIRE(std::ssize(string) <= Text::kLongest, "it hashes a string of more than ",
                  Text::kLongest, " bytes");
    lengths.push_back(std::ssize(string));
    llvm::append_range(bytes, StringRef(string).bytes());
    bytes.resize(lengths.size() * (Text::kLongest + 1), 0);
  }
  return {{b, b.constant(Tensor::ofInts(DType::I32, {strings.size(), Text::kLongest + 1}, bytes))},
          {b, b.constant(Tensor::ofInts(DType::I32, {strings.size(), 1}, lengths))}};
}

Expr bucketsOf(Builder &b, const Node &n) {
  LATHE_REQUIRE(n.integer("num_buckets") > 0, "it needs a bucket");
  return wordOf(b, n.integer("num_buckets"));
}

template <Expr (*Hash)(const Text &)>
Values lowerHash(Builder &b, Node &n) {
  return unsignedRemainder({b, hashStrings(b, n[0], Hash)}, bucketsOf(b, n));
}

Values lowerStrongHash(Builder &b, Node &n) {
  const Shape key = n.ints("key");
  LATHE_REQUIRE(key.size() == 2, "its key must be two numbers");
  const Value hashes =
      hashStrings(b, n[0], [&](const Text &text) { return sipHash(text, key[0], key[1]); });
  return unsignedRemainder({b, hashes}, bucketsOf(b, n));
}

} // namespace

Value hashStrings(Builder &b, Value strings, function_ref<Expr(const Text &)> hash) {
  Operation *op = strings.getDefiningOp();
  if (isConstant(strings))
    return b.reshape(hash(constantText(b, constantValue(strings))), shapeOf(strings));
  if (op && op->hasAttr(kIsDecimal)) {
    const Value numbers = op->getOperands().back();
    return b.reshape(hash(decimalText({b, flatten(b, numbers)})), b.shape(numbers));
  }
  LATHE_REQUIRE(onlyMovesData(op), "only integers and constants can be hashed");
  Values operands(op->getOperands());
  for (const unsigned place : dataOperandsOf(op))
    operands[place] = hashStrings(b, operands[place], hash);
  return b.remake(op, operands)[cast<mlir::OpResult>(strings).getResultNumber()];
}

void addHashingOps(Operators &rows) {
  rows.addPartial("AsString", lowerAsString);
  rows.addPartial("StringToHashBucketFast", lowerHash<fingerprint>);
  rows.addPartial("StringToHashBucket", lowerHash<murmurHash>);
  rows.addPartial("StringToHashBucketStrong", lowerStrongHash);
}

} // namespace lathe::tf
