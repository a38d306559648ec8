// Holds the product tasks against the plain kernels, on drawn shapes.
#include "Fixture.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/InstructionSet.h"
#include "Kernels/Movement.h"
#include "Kernels/Products.h"
#include "Kernels/Products/Parts.h"
#include "Kernels/QuantizedTasks.h"
#include "Kernels/Reduce.h"
#include "Kernels/UnaryKind.h"

namespace lathe::kernels {
namespace {

LATHE_ON_EACH_TARGET(Products);

int64_t draw(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(generator());
}

Tensor integers(DType dtype, Dims shape, int64_t low, int64_t high) {
  Shape values(elementCount(shape));
  std::ranges::generate(values, [&] { return draw(low, high); });
  return Tensor::ofInts(dtype, shape, values);
}

Quantization bytes(DType dtype) {
  const int64_t low = dtype == DType::I8 ? -128 : 0;
  return {dtype, low, low + 255, {}, {0.25F}, {draw(low, low + 255)}};
}

WeightStore storeOf(const Tensor &weights, const Tensor &bias) {
  WeightStore store;
  store.lend = [=](auto use) { use({weights, bias}); };
  return store;
}

struct Layer {
  Shape input, weights, result;
  bool takesAddend;
  std::function<Task(Product)> task;
  std::function<Tensor(const Tensor &, const Tensor &, const Epilogue &)> reference;
};

Layer drawMatmul() {
  const int64_t rows = draw(0, 3) ? draw(1, 14) : draw(1, 300);
  const int64_t depth = draw(0, 3) ? draw(1, 20) : draw(1, 300);
  const int64_t columns = draw(0, 3) ? draw(1, 40) : draw(1, 300);
  const bool flipsA = draw(0, 3) == 0;
  const bool flipsB = draw(0, 1);
  const int64_t batch = draw(1, 2);
  return {flipsA ? Shape{2, 1, depth, rows} : Shape{2, 1, rows, depth},
          flipsB ? Shape{batch, columns, depth} : Shape{batch, depth, columns},
          {2, batch, rows, columns},
          true,
          [=](Product p) {
            p.input = flipsA ? p.input.withLastAxesSwapped() : p.input;
            p.weights = flipsB ? p.weights.withLastAxesSwapped() : p.weights;
            return matmulTask(p);
          },
          [=](auto &a, auto &b, auto &epilogue) {
            return plain::matmul(a, b, flipsA, flipsB, epilogue);
          }};
}

Layer drawConvolution(int kind) {
  Shape image, kernelSize, strides, dilations;
  for (int64_t rank = draw(1, kind == 1 ? 2 : 3), i = 0; i < rank; ++i) {
    kernelSize.push_back(draw(1, rank == 3 ? 2 : 5));
    strides.push_back(draw(1, draw(2, 3)));
    dilations.push_back(draw(1, draw(1, 2)));
    image.push_back(kernelSize[i] * dilations[i] + draw(0, 24 / rank));
  }
  const Window window(image, kernelSize, strides, dilations,
                      draw(0, 1) ? Padding::Same : Padding::Valid);
  const int64_t batch = draw(1, 2);
  const int64_t groups = draw(1, draw(1, 3));
  const int64_t width = draw(0, 3) ? draw(1, 19) : 16;
  const int64_t outputs = draw(1, 35);
  auto bound = [=](auto function) {
    return [=](const Tensor &x, const Tensor &filter, const Epilogue &epilogue) {
      return function(x, filter, window, epilogue);
    };
  };
  if (kind == 0)
    return {concatDims({batch, image, width * groups}),
            concatDims({outputs * groups, kernelSize, width}),
            window.resultShape(batch, outputs * groups),
            true,
            [=](const Product &p) { return convTask(p, window); },
            bound(plain::conv)};
  if (kind == 1)
    return {concatDims({batch, image, width}),
            concatDims({{1}, kernelSize, width * groups}),
            window.resultShape(batch, width * groups),
            false,
            [=](const Product &p) { return depthwiseTask(p, window); },
            bound(plain::depthwiseConv)};
  const Shape result = concatDims({batch, image, outputs});
  return {window.resultShape(batch, width),
          concatDims({outputs, kernelSize, width}),
          result,
          false,
          [=](const Product &p) { return transposeConvTask(p, window); },
          [=](auto &x, auto &filter, auto &epilogue) {
            return plain::transposeConv(x, filter, window, result, epilogue);
          }};
}

void forDrawnLayers(function_ref<void(const Layer &)> check) {
  for (int i = 0; i < 240 && !testing::Test::HasFailure(); ++i) {
    const Layer layer = i % 4 == 3 ? drawMatmul() : drawConvolution(i % 4);
    SCOPED_TRACE(cat("kind ", i % 4, ": ", show(layer.input), " by ", show(layer.weights)));
    check(layer);
  }
}

void checkInFloats(const Layer &layer, bool stores, double atol) {
  const Tensor x = noise(layer.input);
  const Tensor weights = noise(layer.weights);
  const Tensor bias = draw(0, 2) ? noise(layer.result.back()) : Tensor();
  const Tensor addend = layer.takesAddend && draw(0, 1) ? noise(layer.result) : Tensor();
  const Activation activation = draw(0, 1) ? Activation::Relu6 : Activation::None;
  const bool negates = draw(0, 1);
  WeightStore store = storeOf(weights, bias);
  const Task task =
      layer.task({x, weights, clampOf(activation), negates ? vector::unaryRun(Unary::Neg) : nullptr,
                  std::nullopt, stores ? &store : nullptr});
  ASSERT_TRUE(task);
  Tensor wanted = layer.reference(x, weights, {bias});
  wanted = activate(activation, addend ? binary(Binary::Add, wanted, addend) : wanted);
  expectClose(runOnce(task, {x, weights, bias, addend}, DType::F32, layer.result),
              negates ? unary(Unary::Neg, wanted) : wanted, atol);
}

TEST_P(Products, InFloats) {
  forDrawnLayers([](const Layer &layer) { checkInFloats(layer, draw(0, 1), 1e-4); });
}

/// Any that this CPU has.
void drawMicrokernel() {
  const auto all = micro::microkernels();
  const micro::Microkernel *kernel = all[draw(0, std::ssize(all) - 1)];
  useMicrokernel(kernel->isSupported() ? kernel : nullptr);
}

TEST_P(Products, InIntegersAreExact) {
  forDrawnLayers([](const Layer &layer) {
    drawMicrokernel();
    const DType dtype = draw(0, 2) ? DType::I8 : DType::U8;
    const Quantization ofX = bytes(dtype);
    const Quantization ofWeights = bytes(dtype);
    const Quantization ofResult = bytes(dtype).clampedTo({-20, 25});
    const Tensor x = integers(dtype, layer.input, ofX.low, ofX.high);
    const Tensor weights = integers(dtype, layer.weights, ofX.low, ofX.high);
    const int64_t channels = layer.result.back();
    const Tensor bias = draw(0, 2) ? integers(DType::I32, channels, -9999, 9999) : Tensor();
    // Powers of two make ties.
    std::vector<double> factors(draw(0, 1) ? channels : 1);
    std::ranges::generate(
        factors, [] { return std::ldexp(draw(0, 1) ? 64 : draw(33, 99), -draw(4, draw(14, 24))); });
    const bool exactly = draw(0, 1);
    WeightStore store = storeOf(weights, bias);
    const Task task =
        layer.task({x,
                    weights,
                    {},
                    nullptr,
                    integerScheme(ofX, ofWeights, ofResult, channels, factors, exactly),
                    draw(0, 1) ? &store : nullptr});
    ASSERT_TRUE(task);
    const Tensor sums =
        layer.reference(centre(x, ofX, DType::I32), centre(weights, ofWeights, DType::I32), {bias});
    const Tensor wanted = exactly ? multiplyExactly(sums, factors)
                                  : multiply(sums, llvm::to_vector_of<Multiplier>(factors));
    EXPECT_TRUE(runOnce(task, {x, weights, bias, {}}, dtype, layer.result).raw() ==
                kernels::store(wanted, ofResult).raw());
  });
}

TEST_P(Products, Winograd) {
  for (const auto &[height, width] : {std::pair(8, 7), {13, 18}, {41, 30}}) {
    for (const Padding padding : {Padding::Same, Padding::Valid}) {
      const Window window({height, width}, {3, 3}, {1, 1}, {}, padding);
      checkInFloats({{2, height, width, 32},
                     {48, 3, 3, 32},
                     window.resultShape(2, 48),
                     true,
                     [=](const Product &p) { return winogradTask(p, window); },
                     [=](auto &x, auto &filter, auto &epilogue) {
                       return plain::conv(x, filter, window, epilogue);
                     }},
                    true, 2e-4);
    }
  }
}

TEST_P(Products, WinogradKeepsALargePixelToItsWindows) {
  const Window window({24, 24}, {3, 3}, {1, 1}, {}, Padding::Same);
  const Tensor weights = noise({48, 3, 3, 32});
  WeightStore store = storeOf(weights, {});
  for (const float large : {1e6F, 1e30F, NAN}) {
    Tensor x = noise({1, 24, 24, 32});
    const int64_t row = draw(0, 23), column = draw(0, 23);
    x.mutableData<float>()[(row * 24 + column) * 32 + 5] = large;
    const Task task = winogradTask({.input = x, .weights = weights, .store = &store}, window);
    ASSERT_TRUE(task);
    const Tensor wanted = plain::conv(x, weights, window, {});
    const Tensor got = runOnce(task, {x, weights, {}, {}}, DType::F32, wanted.shape());
    for (int64_t i = 0; i < got.size(); ++i)
      if (std::abs(i / 48 / 24 - row) > 1 || std::abs(i / 48 % 24 - column) > 1)
        ASSERT_NEAR(got.data<float>()[i], wanted.data<float>()[i], 1e-3) << large;
  }
}

TEST_P(Products, HybridOnesAreThoseOfTheRoundedInput) {
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    drawMicrokernel();
    const int64_t blocks = draw(0, 1) ? 1 : draw(2, 4);
    const int64_t depth = blocks == 1 ? draw(1, 200) : blocks * 32 * draw(1, 3);
    const int64_t columns = draw(1, 90), high = blocks > 1 ? 7 : 127;
    const bool asymmetric = draw(0, 1);
    const Tensor scales = unary(Unary::Abs, noise(columns * blocks));
    const Quantization q{DType::I8,
                         -high - 1,
                         high,
                         {columns, blocks},
                         scales.values<float>(),
                         std::vector<int64_t>(columns * blocks)};
    const Tensor weights = integers(DType::I8, {columns, depth}, q.low, q.high);
    const Tensor x = noise({draw(1, draw(1, 70)), depth});
    const Tensor bias = noise(columns);
    WeightStore store = storeOf(weights, bias);
    const Task task = matmulTask({.input = x,
                                  .weights = View(weights).withLastAxesSwapped(),
                                  .store = draw(0, 1) ? &store : nullptr,
                                  .hybrid = hybridScheme(q, weights.shape(), 0, asymmetric)});
    const Tensor rounded =
        runOnce(roundRunsTask(x.size(), depth, asymmetric), x, DType::F32, x.shape());
    const Tensor wanted = plain::matmul(rounded, dequantize(weights, q), false, true, {bias});
    expectClose(runOnce(task, {x, weights, bias, {}}, DType::F32, wanted.shape()), wanted,
                2e-4 * static_cast<double>(high));
  }
}

TEST_P(Products, CompactWeightsGiveTheBitsOfDequantizedOnes) {
  for (const int64_t high : {127, 7}) {
    for (const Shape &grid : {Shape{}, Shape{270, 1}, Shape{270, 8}, Shape{1, 256}, Shape{5, 4}}) {
      for (const bool flips : {true, false}) {
        const int64_t blocks = elementCount(grid);
        const Quantization q{DType::I8,
                             -high - 1,
                             high,
                             grid,
                             noise(blocks).values<float>(),
                             std::vector<int64_t>(blocks)};
        const Tensor weights = integers(DType::I8, {270, 256}, q.low, q.high);
        const View view(DType::F32, weights.shape());
        const View right = flips ? view.withLastAxesSwapped() : view;
        const Tensor x = noise({flips ? 1 : 9, right.dim(0)});
        const Tensor bias = noise(right.dim(1));
        WeightStore store = storeOf(weights, bias);
        store.quantization = q;
        const Tensor wanted = matmul(x, dequantize(weights, q), false, flips, {bias});
        const Task task = matmulTask({.input = x, .weights = right, .store = &store});
        EXPECT_TRUE(runOnce(task, {x, {}, bias, {}}, DType::F32, wanted.shape()).raw() ==
                    wanted.raw());
        const bool hasLongBlocks = grid.empty() || grid[flips] < 16;
        EXPECT_EQ(bool(store.form(WeightStore::Form::Compact, [] { return Tensor(); })),
                  hasLongBlocks);
      }
    }
  }
}

TEST_P(Products, Attention) {
  const Tensor q = noise({2, 3, 140, 9});
  const Tensor k = noise({2, 3, 21, 9});
  const Tensor v = noise({2, 3, 21, 19});
  const Tensor mask = noise({2, 1, 1, 21});
  const Tensor scores = binary(Binary::Mul, plain::matmul(q, k, false, true, {}),
                               Tensor::ofDoubles(DType::F32, {}, 0.5));
  const Tensor wanted =
      plain::matmul(plain::softmax(binary(Binary::Add, scores, mask)), v, false, false, {});
  const Task task = attentionTask(
      {q, View(k).withLastAxesSwapped(), v, 0.5F, View(mask).broadcastTo(scores.shape())});
  expectClose(runOnce(task, {q, k, v, mask}, DType::F32, wanted.shape()), wanted, 1e-5);
}

TEST_P(Products, AttentionReadsNoMaskedEndOfACache) {
  const Tensor q = noise({1, 2, 3, 8});
  Tensor k = noise({1, 2, 300, 8});
  const Tensor v = noise({1, 2, 300, 8});
  Tensor mask = Tensor::zeros(DType::F32, {1, 1, 3, 300});
  for (int64_t row = 0; row < 3; ++row)
    std::fill_n(mask.mutableData<float>() + row * 300 + 20 + row, 280 - row, -kInfinity);
  const Tensor scores = binary(Binary::Add, plain::matmul(q, k, false, true, {}), mask);
  const Tensor wanted = plain::matmul(plain::softmax(scores), v, false, false, {});
  k.mutableData<float>()[299 * 8] = NAN;
  const Task task = attentionTask(
      {q, View(k).withLastAxesSwapped(), v, 1, View(mask).broadcastTo(scores.shape())});
  expectClose(runOnce(task, {q, k, v, mask}, DType::F32, wanted.shape()), wanted, 1e-5);
}

TEST_P(Products, QuantizingIsExact) {
  std::vector<double> values{kInfinity, -kInfinity, NAN, 0.124999993, -0.124999993, 1e30};
  for (int eighths = -700; eighths < 700; ++eighths)
    values.push_back(eighths / 8.0);
  const Tensor reals = Tensor::ofDoubles(DType::F32, std::ssize(values), values);
  for (const DType dtype : {DType::I8, DType::U8}) {
    Quantization q = bytes(dtype);
    EXPECT_TRUE(quantize(reals, q).raw() == plain::quantize(reals, q).raw());
    q.scales = {0.0137F};
    EXPECT_TRUE(dequantize(allBytes(dtype), q).raw() ==
                plain::dequantize(allBytes(dtype), q).raw());
    for (const Shape &shape : {Shape{3, 49, 21}, Shape{5, 70, 1}}) {
      const Tensor x = integers(dtype, shape, q.low, q.high);
      const Multiplier by = Multiplier(0.9).over(shape[1]);
      const Tensor wanted =
          store(multiply(reduce(Reduction::Sum, centre(x, q, DType::I32), 1), by), q);
      EXPECT_TRUE(runOnce(sumBytesTask(shape, q, by, q), x, dtype, wanted.shape()).raw() ==
                  wanted.raw());
    }
  }
}

} // namespace
} // namespace lathe::kernels
