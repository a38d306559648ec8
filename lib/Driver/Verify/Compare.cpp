#include "Driver/Verify/Compare.h"

#include "Support/Text.h"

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
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      return {cat("has ", brief(a), " instead of ", brief(e))};
    }
  }
  const double allowed = tolerance.atol + tolerance.rtol * scale;
  return {error <= allowed
              ? ""
              : cat("is off by ", brief(error), ", where ", brief(allowed), " is allowed"),
          error};
}

} // namespace lathe
