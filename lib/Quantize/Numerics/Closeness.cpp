#include "Quantize/Numerics/Closeness.h"

#include "Support/Text.h"

#include <cmath>

namespace lathe::quant {
namespace {

constexpr int64_t kMostColumns = 128;

int64_t topOf(ArrayRef<double> values, int64_t row, int64_t width) {
  const ArrayRef<double> scores = values.slice(row * width, width);
  return llvm::max_element(scores) - scores.begin();
}

std::vector<double> asReals(const Tensor &tensor) {
  return isComplex(tensor.dtype())
             ? Tensor::over(DType::F64, 2 * tensor.size(), tensor.cast(DType::C128).bytes())
                   .toDoubles()
             : tensor.toDoubles();
}

} // namespace

void Closeness::add(const Tensor &got, const Tensor &reference) {
  const int64_t common = std::min(got.size(), reference.size());
  holdsFloats = isFloat(realOf(reference.dtype()));
  if (!holdsFloats) {
    rows += static_cast<double>(std::max(got.size(), reference.size()));
    const size_t width = sizeOf(got.dtype());
    for (int64_t i = 0; i < common; ++i)
      agreeing +=
          got.dtype() == DType::String
              ? got.data<std::string_view>()[i] == reference.data<std::string_view>()[i]
              : got.raw().substr(i * width, width) == reference.raw().substr(i * width, width);
    return;
  }
  std::vector<double> actual = asReals(got);
  std::vector<double> wanted = asReals(reference);
  const size_t size = std::max(actual.size(), wanted.size());
  actual.resize(size);
  wanted.resize(size);
  const int64_t width =
      reference.rank() > 0 && got.shape() == reference.shape() ? reference.dim(-1) : 0;
  if (all.count == 0 && width <= kMostColumns)
    columns.resize(width);
  if (std::ssize(columns) != width)
    columns.clear();
  for (size_t i = 0; i < size; ++i) {
    if (!std::isfinite(wanted[i]))
      continue;
    const double error =
        std::isfinite(actual[i]) ? actual[i] - wanted[i] : std::numeric_limits<float>::max();
    for (Sums *sums : {&all, columns.empty() ? nullptr : &columns[i % width]})
      if (sums)
        *sums = {sums->count + 1, sums->sum + wanted[i], sums->signal + wanted[i] * wanted[i],
                 sums->noise + error * error, std::max(sums->peak, std::abs(wanted[i]))};
  }
  for (int64_t row = 0; width > 1 && row < common / width; ++row, ++rows)
    agreeing += topOf(actual, row, width) == topOf(wanted, row, width);
}

double Closeness::noiseShare() const {
  return all.noise == 0 ? 0 : all.noise / std::max(all.signal, 1e-300);
}

std::optional<double> Closeness::sqnr() const {
  if (!holdsFloats)
    return std::nullopt;
  return std::clamp(-10 * std::log10(noiseShare()), -kPerfect, kPerfect);
}

std::optional<double> Closeness::agreement() const {
  return rows > 0 ? std::optional(agreeing / rows) : std::nullopt;
}

std::string Closeness::collapse() const {
  constexpr double kRuined = 10;
  if (!holdsFloats)
    return agreement().value_or(1) < 0.5
               ? cat("only ", brief(100 * *agreement()), "% of its values are right")
               : "";
  if (*sqnr() < kRuined)
    return cat("its SQNR is only ", brief(*sqnr()), " dB");
  // An offset adds to the signal, but carries nothing.
  if (const double variation = all.signal - all.sum * all.sum / all.count;
      all.count >= 16 && variation > 1e-6 * all.signal && all.noise > variation / 2)
    return "its error is nearly as large as its variation";
  // As when scores share a tensor, and so a scale, with boxes.
  for (auto [i, column] : llvm::enumerate(columns))
    if (column.count >= 16 && column.peak > 0.25 && column.peak < all.peak / 32 &&
        column.noise > column.signal / 4)
      return cat("place ", i, " of its last axis is lost among values ",
                 brief(all.peak / column.peak), " times as large");
  return "";
}

std::optional<int64_t> countCorrect(const Tensor &scores, const Tensor &labels, double threshold) {
  if (!isNumeric(scores.dtype()) || labels.size() == 0 || scores.size() == 0 ||
      scores.size() % labels.size() != 0)
    return std::nullopt;
  const int64_t width = scores.size() / labels.size();
  if (width > 1 && (scores.dim(-1) != width || !isFloat(scores.dtype())))
    return std::nullopt;
  const std::vector<double> values = scores.toDoubles();
  int64_t correct = 0;
  for (auto [row, label] : llvm::enumerate(labels.toDoubles())) {
    const double single = isFloat(scores.dtype()) ? values[row] > threshold : values[row];
    correct += (width > 1 ? static_cast<double>(topOf(values, static_cast<int64_t>(row), width))
                          : single) == label;
  }
  return correct;
}

} // namespace lathe::quant
