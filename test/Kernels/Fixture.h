#pragma once

#include "Tensor/Tensor.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <random>

namespace lathe::kernels {

inline std::mt19937 &generator() {
  static std::mt19937 random(1);
  return random;
}

inline Tensor noise(Dims shape) {
  std::normal_distribution<float> normal;
  Tensor result(DType::F32, shape);
  std::generate_n(result.mutableData<float>(), result.size(), [&] { return normal(generator()); });
  return result;
}

inline void expectClose(const Tensor &got, const Tensor &wanted, double atol) {
  ASSERT_EQ(show(got.shape()), show(wanted.shape()));
  for (int64_t i = 0; i < got.size(); ++i) {
    const float a = got.data<float>()[i];
    const float b = wanted.data<float>()[i];
    ASSERT_TRUE(a == b || (std::isnan(a) && std::isnan(b)) ||
                std::abs(a - b) <= atol + 2e-5 * std::abs(b))
        << "element " << i << " is " << a << ", not " << b;
  }
}

/// Runs a test on every instruction set that this CPU has.
class OnEachTarget : public testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

#define LATHE_ON_EACH_TARGET(Suite)                                                                \
  using Suite = OnEachTarget;                                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),        \
                           [](const auto &info) { return hwy::TargetName(info.param); })

} // namespace lathe::kernels
