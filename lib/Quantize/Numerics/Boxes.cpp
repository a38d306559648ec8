#include "Quantize/Numerics/Boxes.h"

namespace lathe::quant {
namespace {

/// Pairing takes time in the square of it.
constexpr int64_t kMostBoxes = 4096;
/// Boxes come as corners or as centres and sizes, so they are told apart by distance, in units of
/// the spread of all coordinates. This is about a twentieth of the image.
constexpr double kReach = 0.15;

bool mayBeBoxes(const Tensor &got, const Tensor &reference) {
  return isFloat(reference.dtype()) && reference.rank() >= 2 && reference.dim(-1) >= 4 &&
         std::max(got.dim(-2), reference.dim(-2)) <= kMostBoxes &&
         got.dim(-1) == reference.dim(-1) &&
         Dims(got.shape()).drop_back(2) == Dims(reference.shape()).drop_back(2);
}

bool goesWith(const Tensor &x, const Tensor &boxes) {
  return isNumeric(x.dtype()) && !isComplex(x.dtype()) &&
         Dims(x.shape()).take_front(boxes.rank() - 1) == Dims(boxes.shape()).drop_back();
}

/// The boxes of one run, image after image.
struct Side {
  Side(const Tensors &outputs, const Matching &matching)
      : numbers(outputs[matching.boxes].toDoubles()), width(outputs[matching.boxes].dim(-1)),
        perImage(outputs[matching.boxes].dim(-2)), tags(numbers.size() / width) {
    for (auto [output, isPerBox] : llvm::zip(outputs, matching.isPerBox))
      if (isPerBox && output.size() == std::ssize(tags))
        llvm::transform(llvm::zip(tags, output.toDoubles()), tags.begin(),
                        [](auto pair) { return std::get<0>(pair) + std::get<1>(pair); });
  }

  [[nodiscard]] ArrayRef<double> box(int64_t i) const {
    return ArrayRef(numbers).slice(i * width, width);
  }
  /// Without the padding.
  [[nodiscard]] Shape boxesOf(int64_t image) const {
    Shape places = iota(image * perImage, (image + 1) * perImage);
    llvm::erase_if(places, [&](int64_t i) { return llvm::all_equal(box(i)); });
    return places;
  }

  std::vector<double> numbers;
  int64_t width, perImage;
  /// The sum of a box's score, class and the like. One box may be listed for several classes.
  std::vector<double> tags;
  Shape paired;
};

double varianceOf(const Side &side, Dims boxes) {
  double sum = 0;
  double squares = 0;
  for (const int64_t i : boxes)
    for (const double x : side.box(i)) {
      sum += x;
      squares += x * x;
    }
  const auto count = static_cast<double>(std::max<int64_t>(1, std::ssize(boxes) * side.width));
  return squares / count - sum * sum / (count * count);
}

/// The nearest first. Returns how many pairs there could have been.
int64_t pairUp(Side &got, Side &reference, int64_t image) {
  const Shape ys = got.boxesOf(image);
  const Shape xs = reference.boxesOf(image);
  const double reach =
      kReach * kReach * varianceOf(reference, xs) * static_cast<double>(reference.width);
  std::vector<std::tuple<double, double, int64_t, int64_t>> near;
  for (const int64_t x : xs)
    for (const int64_t y : ys) {
      double distance = 0;
      for (auto [a, b] : llvm::zip(got.box(y), reference.box(x)))
        distance += (a - b) * (a - b);
      if (const double apart = std::abs(got.tags[y] - reference.tags[x]); distance <= reach)
        near.emplace_back(distance, std::isnan(apart) ? 0 : apart, x, y);
    }
  llvm::sort(near);
  std::vector<bool> hasGot(got.tags.size());
  std::vector<bool> hasReference(reference.tags.size());
  for (const auto &[distance, apart, x, y] : near)
    if (!hasReference[x] && !hasGot[y]) {
      hasReference[x] = hasGot[y] = true;
      reference.paired.push_back(x);
      got.paired.push_back(y);
    }
  return std::max(std::ssize(xs), std::ssize(ys));
}

void keepPaired(Tensors &outputs, const Side &side, const Matching &matching) {
  const int64_t leading = outputs[matching.boxes].rank() - 1;
  for (auto [output, isPerBox] : llvm::zip(outputs, matching.isPerBox)) {
    if (!isPerBox)
      continue;
    const Dims rest = Dims(output.shape()).drop_front(leading);
    Tensor kept(output.dtype(), concatDims({std::ssize(side.paired), rest}));
    const size_t bytes = elementCount(rest) * sizeOf(output.dtype());
    for (auto [to, from] : llvm::enumerate(side.paired))
      std::copy_n(output.data<char>() + from * bytes, bytes, kept.mutableData<char>() + to * bytes);
    output = kept;
  }
}

} // namespace

std::optional<Matching> matchBoxes(Tensors &got, Tensors &reference) {
  std::optional<size_t> narrowest;
  for (auto [i, y, x] : llvm::enumerate(got, reference))
    if (y.rank() == x.rank() && mayBeBoxes(y, x) &&
        (!narrowest || x.dim(-1) < reference[*narrowest].dim(-1)))
      narrowest = i;
  if (!narrowest)
    return std::nullopt;
  Matching matching{*narrowest};
  for (auto [y, x] : llvm::zip(got, reference))
    matching.isPerBox.push_back(goesWith(y, got[*narrowest]) && goesWith(x, reference[*narrowest]));
  Side ys(got, matching);
  Side xs(reference, matching);
  const int64_t images = elementCount(Dims(reference[*narrowest].shape()).drop_back(2));
  for (int64_t image = 0; image < images; ++image)
    matching.total += pairUp(ys, xs, image);
  matching.matched = std::ssize(xs.paired);
  keepPaired(got, ys, matching);
  keepPaired(reference, xs, matching);
  return matching;
}

} // namespace lathe::quant
