// Holds each vector kernel against its plain twin, on every instruction set that this CPU has.
#include "Fixture.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Products.h"
#include "Kernels/Reduce.h"
#include "Kernels/Sampling.h"
#include "Kernels/UnaryKind.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

/// Ordinary values over many magnitudes, then the special ones.
Tensor sweep() {
  std::vector<double> values{0, kInfinity, -kInfinity, NAN};
  for (int step = -200; step < 100; ++step)
    values.insert(values.end(), {std::pow(1.1, step), -std::pow(1.1, step)});
  values.pop_back();
  return Tensor::ofDoubles(DType::F32, static_cast<int64_t>(values.size()), values);
}

LATHE_ON_EACH_TARGET(Vector);

TEST_P(Vector, Unary) {
  for (auto kind = Unary::Abs; kind < Unary::Not;
       kind = static_cast<Unary>(static_cast<int>(kind) + 1)) {
    SCOPED_TRACE(kindName(kind).str());
    expectClose(unary(kind, sweep()), plain::unary(kind, sweep()),
                kind == Unary::HardSwish ? 1e-6 : 1e-12);
  }
}

TEST_P(Vector, Binary) {
  const Tensor column = sweep().reshaped({sweep().size(), 1});
  for (const Binary kind : {Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Max,
                            Binary::Min, Binary::SquaredDifference, Binary::Prelu}) {
    SCOPED_TRACE(kindName(kind).str());
    for (const auto &[a, b] : {std::pair(column, sweep()), std::pair(sweep(), column),
                               std::pair(noise({3, 1, 37}), noise({5, 37}))}) {
      expectClose(binary(kind, a, b), plain::binary(kind, a, b), 0);
      expectClose(binary(kind, a, b, Activation::Relu6),
                  plain::unary(Unary::Relu6, plain::binary(kind, a, b)), 0);
    }
  }
}

TEST_P(Vector, Softmax) {
  for (const int64_t length : {1, 7, 16, 131}) {
    const Tensor x = binary(Binary::Mul, noise({5, length}), Tensor::ofDoubles(DType::F32, {}, 30));
    expectClose(softmax(x), plain::softmax(x), 1e-12);
  }
}

TEST_P(Vector, SumsAndNormsAgreeWithFloat64) {
  const Tensor x = binary(Binary::Add, noise({3, 21, 5, 37}), Tensor::ofDoubles(DType::F32, {}, 9));
  const Tensor wide = x.cast(DType::F64);
  for (const Shape &axes : {Shape{3}, Shape{1, 2}, Shape{2, 3}, Shape{0, 2}, Shape{}}) {
    expectClose(reduce(Reduction::Mean, x, axes),
                reduce(Reduction::Mean, wide, axes).cast(DType::F32), 0);
    expectClose(standardize(x, axes, 1e-3), standardize(wide, axes, 1e-3).cast(DType::F32), 1e-5);
  }
  const Window window({21, 5}, {3, 2}, {2, 1}, {}, Padding::Same);
  for (const Reduction kind : {Reduction::Max, Reduction::Mean})
    expectClose(pool(kind, x, window), pool(kind, wide, window).cast(DType::F32), 0);
}

TEST(View, ReshapesOnlyWhereStridesCan) {
  const Tensor x = noise({4, 6, 1, 10});
  int reshaped = 0;
  for (Shape order = iota(0, 4); std::next_permutation(order.begin(), order.end());) {
    const Tensor wanted = transpose(x, order);
    for (const Shape &shape : {Shape{240}, Shape{2, 3, 40}, Shape{10, 24}, Shape{6, 1, 2, 2, 10},
                               Shape{5, 2, 8, 3}, Shape{60, 4}}) {
      if (const std::optional<View> view = View(x).transposed(order).reshaped(shape)) {
        reshaped += !view->isDense();
        EXPECT_TRUE(runOnce(copyTask(*view, view->dense()), x, DType::F32, shape).raw() ==
                    wanted.raw());
      }
    }
  }
  EXPECT_GT(reshaped, 10);
}

TEST_P(Vector, Matmul) {
  for (const auto &[rows, depth, columns] :
       {std::array<int64_t, 3>{1, 1, 1}, {5, 7, 17}, {13, 600, 33}, {250, 9, 150}, {3, 0, 2}}) {
    for (const int flips : {0, 1, 2, 3}) {
      const Tensor a = noise(flips & 1 ? Shape{2, 1, depth, rows} : Shape{2, 1, rows, depth});
      const Tensor b = noise(flips & 2 ? Shape{columns, depth} : Shape{3, depth, columns});
      const Epilogue epilogue{noise(columns), flips & 1 ? Activation::Relu : Activation::None};
      expectClose(matmul(a, b, flips & 1, flips & 2, epilogue),
                  plain::matmul(a, b, flips & 1, flips & 2, epilogue), 1e-4);
    }
  }
}

TEST_P(Vector, Convolutions) {
  struct Case {
    Shape image, kernelSize, strides, dilations;
    int64_t groups;
  };
  for (const Case &c :
       {Case{{2, 9, 8, 40}, {3, 3}, {1, 1}, {1, 1}, 1},
        Case{{1, 17, 17, 3}, {1, 1}, {1, 1}, {1, 1}, 1},
        Case{{1, 11, 9, 6}, {2, 3}, {2, 1}, {1, 2}, 2}, Case{{2, 20, 19}, {5}, {3}, {1}, 1},
        Case{{1, 4, 5, 6, 4}, {2, 3, 1}, {1, 2, 2}, {1, 1, 1}, 1}}) {
    for (const Padding padding : {Padding::Same, Padding::Valid}) {
      const Window window(spatial(c.image), c.kernelSize, c.strides, c.dilations, padding);
      const Tensor x = noise(c.image);
      const Tensor filter = noise(concatDims({{18}, c.kernelSize, {x.dim(-1) / c.groups}}));
      const Epilogue epilogue{noise(18), Activation::Relu6};
      expectClose(conv(x, filter, window, epilogue), plain::conv(x, filter, window, epilogue),
                  1e-4);
      const Tensor depthwise = noise(concatDims({{1}, c.kernelSize, {x.dim(-1) * c.groups}}));
      expectClose(depthwiseConv(x, depthwise, window, {}),
                  plain::depthwiseConv(x, depthwise, window, {}), 1e-5);
    }
  }
}

TEST(Transpose, TiledAgreesWithStrided) {
  const Tensor x = noise({3, 70, 19});
  for (const Shape &order : {Shape{0, 2, 1}, Shape{2, 0, 1}, Shape{1, 2, 0}, Shape{2, 1, 0}})
    expectClose(transpose(x, order), transpose(x.cast(DType::F64), order).cast(DType::F32), 0);
}

TEST(Threads, DoNotChangeABit) {
  const Tensor a = noise({100, 700});
  const Tensor b = noise({700, 90});
  setThreadCount(1);
  const Tensor alone = matmul(a, b, false, false, {});
  setThreadCount(5);
  EXPECT_TRUE(matmul(a, b, false, false, {}).raw() == alone.raw());
  setThreadCount(0);
}

} // namespace
} // namespace lathe::kernels
