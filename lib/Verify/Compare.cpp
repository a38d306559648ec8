#include "Verify/Compare.h"

#include "Support/Text.h"

#include <cfloat>
#include <cmath>

namespace lathe {
namespace {

/// Floats as doubles; a complex number as two.
Tensor asReals(const Tensor &tensor) {
  if (!isComplex(tensor.dtype()))
    return tensor.cast(DType::F64);
  return Tensor::over(DType::F64, 2 * tensor.size(), tensor.cast(DType::C128).bytes());
}

int64_t countUnequal(const Tensor &a, const Tensor &b) {
  const size_t width = sizeOf(a.dtype());
  int64_t count = 0;
  for (int64_t i = 0; i < a.size(); ++i)
    count += a.dtype() == DType::String
                 ? a.data<std::string_view>()[i] != b.data<std::string_view>()[i]
                 : a.raw().substr(i * width, width) != b.raw().substr(i * width, width);
  return count;
}

bool matchesNonFinite(double got, double wanted, Tolerance tolerance) {
  if (std::isnan(wanted))
    return std::isnan(got) || tolerance.excusesNonFinite;
  return got == wanted ||
         (tolerance.excusesNonFinite && std::isinf(wanted) && !(std::abs(got) < FLT_MAX));
}

/// Calls `visit(element, position along the axis)` for each element.
void forEachAlong(Dims shape, size_t axis, function_ref<void(int64_t, int64_t)> visit) {
  const int64_t inner = elementCount(shape.drop_front(axis + 1));
  for (int64_t i = 0, count = elementCount(shape); i < count; ++i)
    visit(i, i / inner % shape[axis]);
}

} // namespace

Difference compare(const Tensor &got, const Tensor &reference, Tolerance tolerance) {
  if (got.spec() != reference.spec())
    return {cat("is ", got.spec(), " instead of ", reference.spec())};
  if (!isFloat(realOf(got.dtype()))) {
    const int64_t unequal = countUnequal(got, reference);
    return {unequal == 0 ? "" : cat("differs in ", unequal, " of ", counted(got.size(), "value"))};
  }
  const Tensor actual = asReals(got);
  const Tensor expected = asReals(reference);
  double error = 0;
  double scale = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double a = actual.data<double>()[i];
    const double e = expected.data<double>()[i];
    if (std::isfinite(a) && std::isfinite(e)) {
      error = std::max(error, std::abs(a - e));
      scale = std::max(scale, std::abs(e));
    } else if (!matchesNonFinite(a, e, tolerance)) {
      return {cat("has ", brief(a), " instead of ", brief(e))};
    }
  }
  const double allowed = tolerance.atol + tolerance.rtol * scale;
  return {error <= allowed
              ? ""
              : cat("is off by ", brief(error), ", where ", brief(allowed), " is allowed"),
          error};
}

std::string compareAtOwnScale(const Tensor &got, const Tensor &reference, Tolerance tolerance,
                              ArrayRef<Tensor> reruns) {
  // Sums mix the large elements' rounding errors into the small ones.
  constexpr double kLeastShare = 1.0 / 512;
  constexpr double kNoiseMargin = 4;
  if (!isFloat(reference.dtype()))
    return "";
  const std::vector<double> actual = got.toDoubles();
  const std::vector<double> expected = reference.toDoubles();
  auto sizeAt = [&](int64_t i) { return std::isfinite(expected[i]) ? std::abs(expected[i]) : 0; };
  double whole = 0;
  double worst = 0;
  for (int64_t i = 0; i < reference.size(); ++i) {
    whole = std::max(whole, sizeAt(i));
    worst = std::fmax(worst, std::abs(actual[i] - expected[i]));
  }
  if (worst <= tolerance.atol + tolerance.rtol * whole * kLeastShare)
    return "";
  std::vector<double> scales(expected.size(), whole);
  for (auto [axis, size] : llvm::enumerate(reference.shape())) {
    std::vector<double> largest(size, whole * kLeastShare);
    forEachAlong(reference.shape(), axis,
                 [&](int64_t i, int64_t at) { largest[at] = std::max(largest[at], sizeAt(i)); });
    forEachAlong(reference.shape(), axis,
                 [&](int64_t i, int64_t at) { scales[i] = std::min(scales[i], largest[at]); });
  }
  std::vector<double> noise(expected.size());
  for (const Tensor &rerun : reruns) {
    // Rounding alone decides its shape, so no element can be held closely.
    if (rerun.spec() != reference.spec())
      return "";
    for (auto [most, moved, wanted] : llvm::zip(noise, rerun.toDoubles(), expected))
      most = std::isfinite(moved) ? std::fmax(most, std::abs(moved - wanted)) : INFINITY;
  }
  for (auto [a, e, scale, moved] : llvm::zip(actual, expected, scales, noise))
    if (const double allowed = tolerance.atol + tolerance.rtol * scale + kNoiseMargin * moved;
        std::isfinite(e) && std::abs(a - e) > allowed)
      return cat("has ", brief(a), " instead of ", brief(e), ", off by ", brief(std::abs(a - e)),
                 " where ", brief(allowed), " is allowed");
  return "";
}

} // namespace lathe
