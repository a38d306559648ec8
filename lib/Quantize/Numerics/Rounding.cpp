#include "Quantize/Numerics/Rounding.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Products.h"
#include "Support/Parallel.h"

#include <Eigen/Cholesky>
#include <cmath>

namespace lathe::quant {
namespace {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr int64_t kLargestBlock = 576;
constexpr int64_t kLargestFineBlock = 1536;
constexpr double kShrink = 0.3;
constexpr double kDamp = 0.01;
constexpr int64_t kRowsAtOnce = 256;

/// Unlike std::round, this vectorizes on every CPU. `x` must be small.
float nearest(float x) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (x + kNoFraction) - kNoFraction;
}

float peakOf(ArrayRef<float> run) {
  int32_t bits = 0;
  for (const float weight : run)
    bits = std::max(bits, std::bit_cast<int32_t>(weight) & INT32_MAX);
  return std::bit_cast<float>(bits);
}

float squaredError(ArrayRef<float> run, const float *importance, float scale, float most) {
  const float inverse = 1 / scale;
  float sum = 0;
#pragma clang loop vectorize(enable)
  for (size_t i = 0; i < run.size(); ++i) {
    const float level = run[i] * inverse;
    const float error = level - nearest(std::min(std::max(level, -most - 1), most));
    sum += importance[i] * error * error;
  }
  return sum * scale * scale;
}

/// The largest step of which all weights are multiples, up to 128 times.
std::optional<float> stepOf(ArrayRef<float> row) {
  const float peak = peakOf(row);
  for (int levels = 1; levels <= 128; ++levels) {
    const float step = peak / static_cast<float>(levels);
    if (peak == 0 || llvm::all_of(row, [&](float weight) {
          return std::abs(weight / step - nearest(weight / step)) < 1e-3F;
        }))
      return step;
  }
  return std::nullopt;
}

/// U with ones on its diagonal and H = U'DU, where H is a block of the damped moments.
/// `order` receives the order of its columns: by rising size, so that the weights of the largest
/// inputs are rounded first, while most are left to make up for them.
Tensor feedbackOf(const Moments &moments, const Tensor &block, int64_t first, bool centred,
                  Shape &order) {
  const int64_t size = block.dim(0);
  const auto rows = static_cast<double>(moments.rows);
  Matrix h = Eigen::Map<const Matrix>(block.data<float>(), size, size) / static_cast<float>(rows);
  const float rounding = 1e-5F * h.diagonal().mean() + 1e-30F;
  if (centred) {
    const Eigen::VectorXf mean =
        (Eigen::Map<const Eigen::VectorXd>(&moments.sums[first], size) / rows).cast<float>();
    h -= mean * mean.transpose();
  }
  // From few rows, the correlations are mostly chance; those are shrunk.
  const auto shrinkage =
      static_cast<float>(std::min(1.0, kShrink * static_cast<double>(size) / rows));
  const float floor = kDamp * h.diagonal().mean() + rounding;
  h.diagonal() = (h.diagonal() * (1 + shrinkage)).array() + floor;
  order = iota(0, size);
  if (!h.allFinite())
    h.setIdentity();
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(h(i, i), i); });
  const Eigen::LLT<Matrix, Eigen::Upper> factors(h(order, order));
  Tensor result(DType::F32, {size, size});
  Eigen::Map<Matrix> upper(result.mutableData<float>(), size, size);
  upper = factors.matrixU();
  upper = upper.diagonal().cwiseInverse().eval().asDiagonal() * upper;
  if (factors.info() != Eigen::Success || !upper.allFinite())
    upper.setIdentity();
  return result;
}

} // namespace

Moments::Moments(int64_t width, bool isFine) : width(width), sums(width) {
  const auto count =
      static_cast<int64_t>(llvm::divideCeil(width, isFine ? kLargestFineBlock : kLargestBlock));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size = width * (i + 1) / count - width * i / count;
    blocks.push_back(Tensor::zeros(DType::F32, {size, size}));
  }
}

float *Moments::addRow() {
  if (std::ssize(waiting) == kRowsAtOnce * width)
    flush();
  waiting.resize(waiting.size() + width);
  return &waiting[waiting.size() - width];
}

void Moments::flush() {
  const int64_t count = std::ssize(waiting) / width;
  Tensor all(DType::F32, {count, width});
  llvm::copy(std::exchange(waiting, {}), all.mutableData<float>());
  for (int64_t row = 0; row < count; ++row)
    for (int64_t i = 0; i < width; ++i)
      sums[i] += all.data<float>()[row * width + i];
  rows += count;
  for (int64_t first = 0; Tensor &block : blocks) {
    const Tensor part = kernels::slice(all, {0, first}, {count, block.dim(0)});
    if (count > 0)
      block = kernels::binary(Binary::Add, block, kernels::matmul(part, part, true, false, {}));
    first += block.dim(0);
  }
}

std::vector<float> Moments::importance() const {
  std::vector<float> variances;
  for (const Tensor &block : blocks)
    for (int64_t i = 0; i < block.dim(0); ++i) {
      const double mean = sums[variances.size()] / static_cast<double>(rows);
      variances.push_back(static_cast<float>(
          std::max(0.0, block.data<float>()[i * (block.dim(0) + 1)] / static_cast<double>(rows) -
                            mean * mean)));
    }
  std::vector<float> sorted = variances;
  llvm::sort(sorted, [](float a, float b) { return std::strong_order(a, b) < 0; });
  const float usual = sorted[sorted.size() / 2] + 1e-30F;
  for (float &variance : variances)
    variance = 0.25F + std::fmin(variance / usual, 100.0F);
  return variances;
}

void Moments::rescale(ArrayRef<float> factors) {
  std::vector<float> all(width);
  for (int64_t i = 0; i < width; ++i)
    sums[i] *= all[i] = factors[i % factors.size()];
  for (int64_t first = 0; Tensor &block : blocks) {
    const int64_t size = block.dim(0);
    const auto scale = Eigen::Map<Eigen::VectorXf>(&all[first], size).asDiagonal();
    Eigen::Map<Matrix> h(block.mutableData<float>(), size, size);
    h = scale * h * scale;
    first += size;
  }
}

std::vector<float> scalesFor(const Tensor &matrix, int64_t length, int most, bool mayClip,
                             ArrayRef<float> importance) {
  const std::vector<float> columns =
      importance.empty() ? std::vector<float>(matrix.dim(1), 1) : importance.vec();
  std::vector<float> scales(matrix.size() / length);
  parallelFor(std::ssize(scales), grainFor(length), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const ArrayRef<float> run = matrix.values<float>().slice(i * length, length);
      const float full = scales[i] = peakOf(run) / static_cast<float>(most);
      if (!mayClip || !std::isnormal(full))
        continue;
      const float *own = &columns[i * length % matrix.dim(1)];
      float least = squaredError(run, own, full, static_cast<float>(most));
      // The error of a short run is jagged, so the search goes on past a rise.
      const float step = length <= 128 ? 0.97F : 0.92F;
      const float rise = length <= 128 ? 2.5F : 1.05F;
      for (float scale = step * full; scale > 0.2F * full; scale *= step) {
        const float error = squaredError(run, own, scale, static_cast<float>(most));
        if (error > rise * least)
          break;
        if (error < least)
          std::tie(least, scales[i]) = std::pair(error, scale);
      }
    }
  });
  return scales;
}

std::optional<Grid> gridOf(const Tensor &matrix) {
  // A step that all rows share is the trained one, where a row alone may suggest a multiple of it.
  const std::optional<float> shared = stepOf(matrix.values<float>());
  Grid grid;
  for (int64_t i = 0; i < matrix.dim(0); ++i) {
    const ArrayRef<float> row = matrix.values<float>().slice(i * matrix.dim(1), matrix.dim(1));
    const std::optional<float> step = shared ? shared : stepOf(row);
    if (!step)
      return std::nullopt;
    grid.steps.push_back(*step);
    if (*step == 0)
      continue;
    grid.most = std::max(grid.most, static_cast<int>(nearest(*llvm::max_element(row) / *step)));
    grid.least = std::min(grid.least, static_cast<int>(nearest(*llvm::min_element(row) / *step)));
  }
  return grid.most <= 127 && grid.least >= -127 ? std::optional(grid) : std::nullopt;
}

// The error e of a row costs e'He = |sqrt(D) U e|^2. U is triangular, so going backward each weight
// can be rounded to bring one more entry of Ue near 0. All rows go at once, and panels of columns
// take what came before them as one matrix product.
Tensor roundCompensating(const Tensor &matrix, ArrayRef<float> scales, int least, int most,
                         const Moments &moments, bool centred) {
  constexpr int64_t kPanel = 32;
  const int64_t outputs = matrix.dim(0);
  const int64_t scalesPerRow = std::ssize(scales) / outputs;
  const int64_t run = matrix.dim(1) / scalesPerRow;
  const Tensor weights = kernels::transpose(matrix, {1, 0});
  Tensor byRow(DType::F32, {outputs, scalesPerRow});
  llvm::copy(scales, byRow.mutableData<float>());
  const Tensor steps = kernels::transpose(byRow, {1, 0});
  Tensor levels(DType::I8, weights.shape());
  Shape firsts{0};
  for (const Tensor &block : moments.blocks)
    firsts.push_back(firsts.back() + block.dim(0));

  parallelFor(std::ssize(moments.blocks), 1, [&](int64_t index, int64_t) {
    const int64_t first = firsts[index];
    const int64_t size = firsts[index + 1] - first;
    Shape order;
    const Tensor feedback = feedbackOf(moments, moments.blocks[index], first, centred, order);
    Tensor errors(DType::F32, {size, outputs});
    for (int64_t end = size; end > 0; end -= kPanel) {
      const int64_t start = std::max<int64_t>(0, end - kPanel);
      Tensor owed = end == size
                        ? Tensor::zeros(DType::F32, {end - start, outputs})
                        : kernels::matmul(
                              kernels::slice(feedback, {start, end}, {end - start, size - end}),
                              errors.part(end * outputs, {size - end, outputs}), false, false, {});
      for (int64_t k = end - 1; k >= start; --k) {
        float *__restrict debt = owed.mutableData<float>() + (k - start) * outputs;
        for (int64_t j = k + 1; j < end; ++j) {
          const float share = feedback.data<float>()[k * size + j];
          const float *earlier = errors.data<float>() + j * outputs;
          for (int64_t o = 0; o < outputs; ++o)
            debt[o] += share * earlier[o];
        }
        const int64_t column = first + order[k];
        const float *weight = weights.data<float>() + column * outputs;
        const float *step = steps.data<float>() + column / run * outputs;
        float *__restrict error = errors.mutableData<float>() + k * outputs;
        int8_t *__restrict out = levels.mutableData<int8_t>() + column * outputs;
        for (int64_t o = 0; o < outputs; ++o) {
          const float wanted =
              std::min(std::max((weight[o] + debt[o]) / step[o], static_cast<float>(least)),
                       static_cast<float>(most));
          const float level = weight[o] == 0 ? 0 : nearest(wanted);
          error[o] = weight[o] - level * step[o];
          out[o] = static_cast<int8_t>(level);
        }
      }
    }
  });
  return kernels::transpose(levels, {1, 0});
}

} // namespace lathe::quant
