#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/TableOps.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Rules.h"

namespace lathe::nn {
namespace {

/// Up to this many keys are simply all compared.
constexpr int64_t kFewKeys = 16;

Value vectorOf(Builder &b, DType dtype, Dims values) {
  return b.constant(Tensor::ofInts(dtype, std::ssize(values), values));
}

/// The least of `places` whose candidate, along the last axis, is the wanted key.
Value firstMatch(Builder &b, Value candidates, Value wanted, Value places, Value missing) {
  const Value matches = b.equal(b.expandDims(wanted, -1), candidates);
  return b.reduce(Reduction::Min, b.select(matches, places, missing), -1);
}

Value compareWithAll(Builder &b, Value keys, Value wanted) {
  const Value count = b.dim(keys, 0);
  auto search = [&]() -> Values {
    return firstMatch(b, keys, wanted, b.make<RangeOp>(b.index(0), count, b.index(1)), count);
  };
  return b.branch(
      b.equal(count, 0.0), [&] { return b.fill(b.shape(wanted), DType::I32, 0); }, search)[0];
}

/// Keys that lie close together index a vector of places, with one more place at either end.
Value indexDirectly(Builder &b, Dims keys, int64_t low, int64_t high, Value wanted) {
  Shape places(high - low + 3, std::ssize(keys));
  for (int64_t i = std::ssize(keys); i-- > 0;)
    places[keys[i] - low + 1] = i;
  auto number = [&](int64_t value) { return b.constant(Tensor::ofInts(DType::I64, {}, value)); };
  const Value clamped = b.min(b.max(wanted, number(low - 1)), number(high + 1));
  return b.gather(vectorOf(b, DType::I32, places), b.sub(clamped, number(low - 1)));
}

int64_t bucketOf(int64_t key, int64_t buckets) { return (key % buckets + buckets) % buckets; }

/// The keys are sorted by their remainder, so those that could match lie in one short window.
Value searchBuckets(Builder &b, Dims keys, Value wanted) {
  constexpr int kDivisorsTried = 16;
  const int64_t count = std::ssize(keys);
  Shape sizes;
  for (int64_t buckets = count | 1; buckets < (count | 1) + 2 * kDivisorsTried; buckets += 2) {
    Shape tried(buckets, 0);
    for (const int64_t key : keys)
      ++tried[bucketOf(key, buckets)];
    if (sizes.empty() || *llvm::max_element(tried) < *llvm::max_element(sizes))
      sizes = tried;
  }
  const int64_t buckets = std::ssize(sizes);
  const int64_t width = *llvm::max_element(sizes);
  Shape order = iota(0, count);
  llvm::stable_sort(order, [&](int64_t x, int64_t y) {
    return bucketOf(keys[x], buckets) < bucketOf(keys[y], buckets);
  });
  Shape starts;
  for (int64_t start = 0; const int64_t size : sizes)
    starts.push_back(std::min(std::exchange(start, start + size), count - width));

  const Value bucket = b.binary(Binary::FloorMod, wanted, static_cast<double>(buckets));
  const Value start = b.gather(vectorOf(b, DType::I32, starts), bucket);
  const Value window = b.add(b.expandDims(start, -1), b.ints(iota(0, width)));
  return firstMatch(b, b.gather(vectorOf(b, DType::I64, permute(keys, order)), window), wanted,
                    b.gather(vectorOf(b, DType::I32, order), window), b.index(count));
}

Value search(Builder &b, Value keys, Value wanted) {
  if (!isConstant(keys) || dimOf(keys, 0) <= kFewKeys)
    return compareWithAll(b, keys, wanted);
  const Shape all = constantValue(keys).cast(DType::I64).toInts();
  const auto [low, high] = std::ranges::minmax(all);
  const bool isDense = low > INT64_MIN + 1 && high < INT64_MAX &&
                       static_cast<uint64_t>(high) - static_cast<uint64_t>(low) < 4 * all.size();
  wanted = b.cast(wanted, DType::I64);
  return isDense ? indexDirectly(b, all, low, high, wanted) : searchBuckets(b, all, wanted);
}

Values lowerFind(Builder &b, FindOp op) {
  if (dtypeOf(op.getKeys()) == DType::String && isConstant(op.getKeys()) &&
      dimOf(op.getKeys(), 0) > 0)
    return decline("a table of strings is kept");
  return b.cast(search(b, op.getKeys(), op.getWanted()), DType::I64);
}

} // namespace

void lowerTables(ModuleOp module) {
  if (!module.walk([](FindOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    return;
  // Keys are folded first: a search that is built too early would compare them all.
  rewrite(module, Rules());
  Rules rules;
  rules.add<lowerFind>();
  rewrite(module, rules);
}

} // namespace lathe::nn
