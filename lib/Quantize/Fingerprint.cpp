#include "Quantize/Fingerprint.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Quantize/Graph.h"

#include <set>

namespace lathe::quant {
namespace {

using namespace nn;

bool areAlike(const WeightMoments &a, const WeightMoments &b) {
  const double slack = 1e-6 * a.norm;
  return a.count == b.count && std::abs(a.norm - b.norm) <= slack &&
         std::abs(a.sum - b.sum) <= slack * std::sqrt(a.count);
}

std::set<double> sizesMissingFrom(const Fingerprint &other, const Fingerprint &own) {
  std::set<double> sizes;
  for (const WeightMoments &weight : own)
    if (llvm::none_of(other, [&](const WeightMoments &twin) { return areAlike(weight, twin); }))
      sizes.insert(weight.count);
  return sizes;
}

} // namespace

Fingerprint fingerprintOf(ModuleOp source) {
  Fingerprint fingerprint;
  source.walk([&](ConstantOp constant) {
    if (!findDType(constant.getType()) || !isRealFloat(constant) || elementsOf(constant) < 2)
      return;
    const Tensor values = constantValue(constant).cast(DType::F32);
    double sum = 0;
    double squares = 0;
    for (const double x : values.values<float>())
      if (std::isfinite(x)) {
        sum += x;
        squares += x * x;
      }
    releaseConstant(constant);
    fingerprint.push_back({static_cast<double>(values.size()), sum, std::sqrt(squares)});
  });
  return fingerprint;
}

bool contradict(const Fingerprint &a, const Fingerprint &b) {
  const std::set<double> lost = sizesMissingFrom(b, a);
  return llvm::any_of(sizesMissingFrom(a, b), [&](double size) { return lost.contains(size); });
}

} // namespace lathe::quant
