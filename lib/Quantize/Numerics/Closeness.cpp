#include "Quantize/Numerics/Closeness.h"

#include "Quantize/Numerics/Summary.h"

#include <cmath>

namespace lathe::quant {
namespace {

int64_t topOf(ArrayRef<double> scores) { return llvm::max_element(scores) - scores.begin(); }

std::vector<double> asReals(const Tensor &tensor) {
  return isComplex(tensor.dtype())
             ? Tensor::over(DType::F64, 2 * tensor.size(), tensor.cast(DType::C128).bytes())
                   .toDoubles()
             : tensor.toDoubles();
}

/// Such as the logit of a token that is ruled out. It would drown all other values.
bool isFiller(double x) { return !std::isfinite(x) || x <= -kEndless; }

double finite(double x) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return std::isnan(x) ? kLargest : std::clamp(x, -kLargest, kLargest);
}

double logSumExp(ArrayRef<double> logits) {
  const double top = *llvm::max_element(logits);
  double sum = 0;
  for (const double x : logits)
    sum += x < top - 30 ? 0 : std::exp(x - top);
  return top + std::log(sum);
}

double divergenceOfLogits(ArrayRef<double> got, ArrayRef<double> reference) {
  const double gotTotal = logSumExp(got);
  const double total = logSumExp(reference);
  double sum = 0;
  for (auto [y, x] : llvm::zip(got, reference))
    sum += x < total - 30 ? 0 : std::exp(x - total) * (x - total - (y - gotTotal));
  return sum;
}

double divergenceOfProbabilities(ArrayRef<double> got, ArrayRef<double> reference) {
  // An 8-bit softmax gives 0 for anything under this.
  constexpr double kHalfStep = 1.0 / 512;
  double sum = 0;
  for (auto [q, p] : llvm::zip(got, reference))
    sum += p > 0 ? p * std::log(p / (q > 0 ? q : std::min(p, kHalfStep))) + q - p : 0;
  return sum;
}

SmallVector<StringRef> elementsOf(const Tensor &x) {
  SmallVector<StringRef> elements;
  const size_t width = sizeOf(x.dtype());
  for (int64_t i = 0; i < x.size(); ++i)
    elements.push_back(x.dtype() == DType::String ? StringRef(x.data<std::string_view>()[i])
                                                  : x.raw().substr(i * width, width));
  return elements;
}

} // namespace

void Closeness::addExact(const Tensor &got, const Tensor &reference) {
  SmallVector<StringRef> actual = elementsOf(got);
  SmallVector<StringRef> wanted = elementsOf(reference);
  vectors += static_cast<double>(std::max(actual.size(), wanted.size()));
  if (!traits.isUnordered) {
    for (auto [y, x] : llvm::zip(actual, wanted))
      agreeing += y == x;
    return;
  }
  const size_t width = got.shape() == reference.shape() && got.rank() > 0
                           ? got.dim(-1)
                           : std::max(actual.size(), wanted.size());
  for (size_t first = 0; first < std::min(actual.size(), wanted.size()); first += width) {
    const auto ys = MutableArrayRef(actual).drop_front(first).take_front(width);
    const auto xs = MutableArrayRef(wanted).drop_front(first).take_front(width);
    llvm::sort(ys);
    llvm::sort(xs);
    SmallVector<StringRef> common;
    std::ranges::set_intersection(ys, xs, std::back_inserter(common));
    agreeing += static_cast<double>(common.size());
  }
}

void Closeness::addVector(ArrayRef<double> got, ArrayRef<double> reference, Energy &centredPart) {
  double size = 0;
  double total = 0;
  double totalError = 0;
  double product = 0;
  double squares = 0;
  double gotSquares = 0;
  for (auto [y, x] : llvm::zip(got, reference)) {
    if (isFiller(x))
      continue;
    ++size;
    total += x;
    totalError += y - x;
    product += x * y;
    squares += x * x;
    gotSquares += y * y;
  }
  for (auto [y, x] : llvm::zip(got, reference))
    if (!isFiller(x))
      centredPart += {std::pow(x - total / size, 2), std::pow(y - x - totalError / size, 2)};
  ++vectors;
  agreeing += topOf(got) == topOf(reference);
  cosines += squares * gotSquares > 0 ? product / std::sqrt(squares * gotSquares)
                                      : static_cast<double>(squares == gotSquares);
  sumsToOne = sumsToOne && std::abs(total - 1) < 1e-2 && *llvm::min_element(reference) >= 0;
  divergences += std::max(0.0, sumsToOne ? divergenceOfProbabilities(got, reference)
                                         : divergenceOfLogits(got, reference));
}

void Closeness::add(const Tensor &got, const Tensor &reference) {
  holdsFloats = isFloat(realOf(reference.dtype()));
  if (!holdsFloats)
    return addExact(got, reference);
  std::vector<double> actual = asReals(got);
  std::vector<double> wanted = asReals(reference);
  const size_t size = std::max(actual.size(), wanted.size());
  actual.resize(size);
  wanted.resize(size);
  for (auto [y, x] : llvm::zip(actual, wanted)) {
    y = finite(y);
    x = std::isfinite(x) ? x : -std::numeric_limits<float>::max();
  }
  const bool linesUp = got.shape() == reference.shape() && !isComplex(reference.dtype());
  const size_t width = linesUp && reference.rank() > 0 ? reference.dim(-1) : 0;
  Energy centredPart;
  for (size_t first = 0; width > 1 && first < size; first += width)
    addVector(ArrayRef(actual).slice(first, width), ArrayRef(wanted).slice(first, width),
              centredPart);
  Energy part;
  for (auto [y, x] : llvm::zip(actual, wanted)) {
    if (isFiller(x)) {
      y = x = 0;
      continue;
    }
    part += {x * x, (y - x) * (y - x)};
    ++count;
    sum += x;
    low = std::min(low, x);
    high = std::max(high, x);
  }
  if (linesUp)
    rows.add(reference.shape(), actual, wanted);
  all += part;
  centred += centredPart;
  samples.push_back(holdsClassScores() && centredPart.signal > 0 &&
                            centredPart.noiseShare() > part.noiseShare()
                        ? centredPart
                        : part);
}

double Closeness::noiseShare() const {
  const bool varies = centred.signal > 1e-12 * all.signal;
  return std::max(all.noiseShare(), holdsClassScores() && varies ? centred.noiseShare() : 0);
}

std::optional<double> Closeness::sqnr() const {
  return holdsFloats ? std::optional(Energy{1, noiseShare()}.decibels()) : std::nullopt;
}

double Closeness::sqnrOfVariation() const {
  const double variation = count >= 16 ? all.signal - sum * sum / count : 0;
  return variation > 1e-6 * all.signal ? Energy{variation, all.noise}.decibels() : Energy::kPerfect;
}

/// A few loud samples can hide that all the others are lost. Scores from 0 to 1 have a scale of
/// their own, and so does a lone number that is meant to stand out.
std::optional<Part> Closeness::ordinarySamples() const {
  if (samples.size() < 8 || (low >= 0 && high <= 1) || count <= static_cast<double>(samples.size()))
    return std::nullopt;
  std::vector<Energy> sorted = samples;
  std::ranges::sort(sorted, {}, &Energy::signal);
  const double loudest = sorted.back().signal;
  sorted.resize(sorted.size() - std::max<size_t>(1, sorted.size() / 25));
  Energy rest;
  for (const Energy &sample : sorted)
    rest += sample;
  if (sorted.back().signal == 0 || loudest < 4 * sorted.back().signal)
    return std::nullopt;
  return Part{"all but its largest samples", rest.decibels(),
              std::sqrt(loudest / sorted.back().signal)};
}

Part Closeness::weakest() const {
  Part weakest{"", sqnr().value_or(Energy::kPerfect)};
  // A class's probability is no quantity of its own, and those of one vector have one scale.
  for (const std::optional<Part> &part :
       {holdsProbabilities() ? std::nullopt : rows.worst(), ordinarySamples()})
    if (part && part->sqnr < weakest.sqnr)
      weakest = *part;
  return weakest;
}

std::optional<double> Closeness::cosine() const {
  return holdsVectors() ? std::optional(cosines / vectors) : std::nullopt;
}

std::optional<double> Closeness::agreement() const {
  return vectors > 0 ? std::optional(agreeing / vectors) : std::nullopt;
}

std::optional<double> Closeness::divergence() const {
  return holdsVectors() ? std::optional(divergences / vectors) : std::nullopt;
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
    correct += (width > 1 ? static_cast<double>(topOf(ArrayRef(values).slice(row * width, width)))
                          : single) == label;
  }
  return correct;
}

} // namespace lathe::quant
