#include "Quantize/Numerics/Rows.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace lathe::quant {
namespace {

constexpr int64_t kLongestAxis = 1024;
/// Fewer values tell nothing of a row's scale.
constexpr int64_t kFewestValues = 16;
/// Rows whose peaks are this far apart, with none between, hold different quantities.
constexpr double kGap = 4;
/// More rows of one quantity are features, classes or pixels, of which no single one matters.
constexpr size_t kMostApart = 32;
constexpr double kClearScore = 0.25;

} // namespace

Energy &Energy::operator+=(const Energy &other) {
  signal += other.signal;
  noise += other.noise;
  return *this;
}

double Energy::noiseShare() const { return noise == 0 ? 0 : noise / std::max(signal, 1e-300); }

double Energy::decibels() const {
  return std::clamp(10 * std::log10(1 / noiseShare()), -kPerfect, kPerfect);
}

void Rows::add(Dims shape, ArrayRef<double> got, ArrayRef<double> reference) {
  if (reference.empty())
    return;
  if (!std::exchange(hasBegun, true))
    for (const int64_t size : shape)
      axes.emplace_back(size > 1 && size <= kLongestAxis ? size : 0);
  if (axes.size() != shape.size())
    axes.clear();
  for (auto [rows, size, stride] : llvm::zip(axes, shape, stridesOf(shape))) {
    if (std::ssize(rows) != size)
      rows.clear();
    for (size_t i = 0; !rows.empty() && i < reference.size();)
      for (Row &row : rows)
        for (const size_t end = i + stride; i < end; ++i) {
          const double x = reference[i];
          row.energy.signal += x * x;
          row.energy.noise += (got[i] - x) * (got[i] - x);
          ++row.count;
          row.nonzero += x != 0;
          row.low = std::min(row.low, x);
          row.high = std::max(row.high, x);
        }
  }
}

std::optional<Part> Rows::worstAlong(ArrayRef<Row> rows, size_t axis) {
  double largest = 0;
  bool hasScores = false;
  for (const Row &row : rows) {
    largest = std::max(largest, row.peak());
    hasScores |= row.mayBeScore() && row.high >= kClearScore;
  }
  // Left out: units that seldom fire, classes that no sample shows, and rounding errors of a zero.
  std::vector<const Row *> telling;
  for (const Row &row : rows)
    if (row.nonzero >= std::max(kFewestValues, row.count / 2) && row.peak() > 1e-8 * largest &&
        !(hasScores && row.mayBeScore() && row.high < kClearScore))
      telling.push_back(&row);
  std::ranges::sort(telling, [](const Row *a, const Row *b) { return a->peak() > b->peak(); });

  std::optional<Part> worst;
  auto consider = [&](ArrayRef<const Row *> pooled) {
    Energy energy;
    for (const Row *row : pooled)
      energy += row->energy;
    if (!worst || energy.decibels() < worst->sqnr)
      worst = {cat("row ", *llvm::min_element(pooled) - rows.begin(), " of axis ", axis,
                   pooled.size() > 1 ? cat(" and ", pooled.size() - 1, " like it") : ""),
               energy.decibels(), largest / pooled[0]->peak()};
  };
  for (ArrayRef<const Row *> rest = telling; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && rest[count]->peak() * kGap > rest[count - 1]->peak())
      ++count;
    if (count <= kMostApart)
      llvm::for_each(rest.take_front(count), consider);
    else if (rest[0]->peak() < largest)
      consider(rest.take_front(count));
    rest = rest.drop_front(count);
  }
  return worst;
}

std::optional<Part> Rows::worst() const {
  std::optional<Part> worst;
  for (auto [axis, rows] : llvm::enumerate(axes))
    if (const std::optional<Part> found = worstAlong(rows, axis);
        found && (!worst || found->sqnr < worst->sqnr))
      worst = found;
  return worst;
}

} // namespace lathe::quant
